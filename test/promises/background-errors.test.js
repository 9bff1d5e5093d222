import { expect, test, vi } from 'vitest'
import { examineHealth } from '../../src/cli/doctor/health-findings.ts'
import { clientOf, folder, node, putMany, sessionOf } from '../support/nodes.js'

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
  const { holdings } = sessionOf(first).replicator.parts
  const failing = vi.spyOn(holdings, 'summarize').mockRejectedValue(new Error('EIO: i/o error, read'))
  await join()
  await expect.poll(async () => (await first.status()).backgroundErrors).toBeGreaterThan(3)
  failing.mockRestore()
  expect(notices.filter((line) => line.includes('EIO'))).toEqual(['Background work failed: EIO: i/o error, read'])
  const shown = async (asker) => examineHealth((await asker.survey()).health).map(({ text }) => text)
  expect(await shown(first)).toContainEqual(expect.stringMatching(/^This node has had \d+ errors .* EIO/))
  expect(await shown(second)).toContainEqual(expect.stringMatching(/^Host .* has had \d+ errors .* EIO/))
  expect((await shown(await clientOf(first))).join()).toMatch(/^(?!.*EIO).*errors in background work/)
})
