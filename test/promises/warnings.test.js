import { expect, test, vi } from 'vitest'
import { examineHealth } from '../../src/cli/doctor/health-findings.ts'
import { registerMetrics } from '../../src/operate/metrics.ts'
import { clientOf, folder, node, putMany, sessionOf, testnet } from '../support/nodes.js'

test('errors in background work are logged once, counted and shown, and a host that is down causes none', async () => {
  const notices = []
  const first = await node({ dataDir: folder(), found: true, onNotice: (line) => notices.push(line) })
  const join = async () => node({ dataDir: folder(), invite: await first.invite() })
  const [second, third] = [await join(), await join()]
  const blocks = await putMany(first, 20)
  await third.stop()
  await Promise.all([putMany(first, 20, 'more'), ...blocks.map(({ cid }) => first.blocks.get(cid))])
  await expect.poll(async () => (await first.status()).lost).toHaveLength(1)
  expect((await first.survey()).health.warnings).toEqual([])

  // Every comparison with a new host reads the index.
  const { holdings } = sessionOf(first).replicator
  const failing = vi.spyOn(holdings, 'summarize').mockRejectedValue(new Error('EIO: i/o error, read'))
  await join()
  await expect.poll(async () => (await first.status()).backgroundErrors).toBeGreaterThan(3)
  failing.mockRestore()
  expect(notices.filter((line) => line.includes('EIO'))).toEqual(['Background work failed: EIO: i/o error, read'])
  const shown = async (asker) => examineHealth((await asker.survey()).health).map(({ text }) => text)
  expect(await shown(first)).toContainEqual(expect.stringMatching(/^This node has had \d+ errors .*EIO/))
  expect(await shown(second)).toContainEqual(expect.stringMatching(/^Host .* has had \d+ errors .*EIO/))
  expect((await shown(await clientOf(first))).join()).toMatch(/^(?!.*EIO).*errors in background work/)
})

test("doctor on one host names another's wrong clock, lack of connections and broken index", async () => {
  const [asker, troubled] = (await testnet(2, { replicas: 2 })).nodes
  const { dhash, rpc, replicator } = sessionOf(troubled)
  const findings = async () => examineHealth((await asker.survey()).health)
  await expect.poll(findings).toEqual([{ level: 'ok', text: 'All data has its 2 copies.' }])

  const { holdings } = replicator
  vi.spyOn(dhash.clock, 'ownOffsetMs', 'get').mockReturnValue(-365 * 86_400_000)
  vi.spyOn(rpc, 'connections').mockReturnValue({ ...rpc.connections(), nearLimit: true })
  vi.spyOn(holdings, 'damage', 'get').mockReturnValue({ ...holdings.damage, indexUnrepaired: true })
  expect((await findings()).map(({ level, text }) => `${level}: ${text}`)).toEqual([
    expect.stringMatching(/^problem: 1 host has a damaged index/),
    expect.stringMatching(/^note: Host .* could not rebuild it/),
    expect.stringMatching(/^note: Host .* 365 days behind the ring's/),
    expect.stringMatching(/^problem: Host .* will soon refuse peers/),
  ])
})

test("an application's scrapes of a large ring share one survey", async () => {
  const groups = new Map()
  const survey = vi.fn(async () => ({ health: { state: 'at-risk', missingCopies: 7 } }))
  const metrics = { registerMetricGroup: (name, { calculate }) => groups.set(name, calculate) }
  registerMetrics(metrics, () => ({ ring: 'ring', members: 4000 }), { survey })
  expect(await groups.get('ringstore_missing_copies')()).toEqual({ ring: 7 })
  expect(await groups.get('ringstore_at_risk')()).toEqual({ ring: 1 })
  expect(survey).toHaveBeenCalledTimes(1)
})
