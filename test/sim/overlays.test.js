// The lookup designs on simulated hosts. These count hops and messages in virtual time, so speed plays no part.
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { DAY_MS, MINUTE_MS } from '../../src/limits.ts'
import { simulate } from '../../src/sim/index.ts'
import { measure } from '../../src/sim/lookups/compare.ts'
import { keyAt, failHosts } from '../../src/sim/lookups/deployment.ts'
import { addOverlayHost, deployOverlay } from '../../src/sim/lookups/overlay-deployment.ts'
import { Can } from '../../src/sim/overlays/can/can.ts'
import { union, volumeOf } from '../../src/sim/overlays/can/zones.ts'
import { Flood } from '../../src/sim/overlays/flood.ts'
import { World } from '../../src/sim/world.ts'
import { Workspace } from '../support/processes.js'

async function at(sizes, input) {
  const results = []
  for (const nodes of sizes) results.push(await measure({ seed: 1, lookups: 256, nodes, ...input }))
  return results
}

function expectNear(value, expected, share) {
  expect(value).toBeGreaterThan(expected * (1 - share))
  expect(value).toBeLessThan(expected * (1 + share))
}

test("CAN's hops grow as √N in two dimensions and more slowly in four, while its state does not grow", async () => {
  const results = await at([32, 128, 512], { overlay: 'can' })
  for (const { hops, nodes, meanState } of results) {
    // The paper's (d / 4) × N^(1 / d) is for equal zones. Large ones are shortcuts.
    expectNear(hops, 0.45 * Math.sqrt(nodes), 0.2)
    expectNear(meanState, 4.5, 0.1)
  }
  const [inFour] = await at([256], { overlay: 'can', dimensions: 4 })
  expectNear(inFour.hops, 256 ** (1 / 4), 0.2)
})

test("Chord's hops grow as log N: by about one for each fourfold growth", async () => {
  const [small, middle, large] = await at([16, 64, 256], { overlay: 'chord' })
  expectNear(middle.hops - small.hops, 1.1, 0.3)
  expectNear(large.hops - middle.hops, 1.1, 0.3)
})

test("flooding's messages grow as N", async () => {
  const [small, large] = await at([256, 1024], { overlay: 'flood', lookups: 64 })
  expectNear(large.messages / small.messages, 4, 0.25)
  expect(large.success).toBeGreaterThan(0.95)
})

test("a directory's lookups cost the same at any size, and its server bears them all", async () => {
  for (const result of await at([64, 256], { overlay: 'directory' })) {
    expectNear(result.hops, 2, 0.1)
    expectNear(result.messages, 8, 0.1)
    expectNear(result.busiestLoad, 1, 0.1)
    expectNear(result.mostState, 4 * result.nodes, 0.01)
  }
})

test('a directory forgets dead hosts, and finds nothing without its server', async () => {
  const deployment = await deployOverlay('directory', { seed: 1, nodes: 8 })
  const { timeline } = deployment.world
  const [server, reader, holder] = deployment.stations
  const [key, lostKey] = [keyAt(2, 0), keyAt(2, 1)]
  const lookUp = (wanted) => timeline.finish(reader.overlay.lookup(wanted), MINUTE_MS)
  await timeline.finish(
    Promise.all([deployment.stations[3].overlay.publish(key), holder.overlay.publish(lostKey)]),
    DAY_MS,
  )
  holder.crash()
  await expect(lookUp(lostKey)).rejects.toMatchObject({ name: 'UnavailableError' })
  await timeline.run(5 * MINUTE_MS)
  await expect(lookUp(lostKey)).rejects.toMatchObject({ name: 'NotFoundError' })
  expect(await lookUp(key)).toMatchObject({ hops: 2 })
  server.crash()
  await expect(lookUp(key)).rejects.toThrow('server did not answer')
})

test('a flood goes no further than its TTL, and crosses each link at most once each way', async () => {
  const world = new World(1)
  const { timeline, network } = world
  const stations = []
  for (let index = 0; index < 60; index++) {
    const station = await addOverlayHost(
      world,
      (init) => new Flood({ ...init, ultrapeer: true, ttl: index === 0 ? 1 : 7 }),
    )
    await timeline.finish(station.overlay.join(timeline.pick(stations)?.member), DAY_MS)
    stations.push(station)
  }
  const sent = async ({ overlay }) => {
    const before = network.calls
    await expect(timeline.finish(overlay.lookup(keyAt(1, 0)), MINUTE_MS)).rejects.toThrow('within reach')
    return network.calls - before
  }
  expect(await sent(stations[0])).toBe(stations[0].overlay.state)
  const linkEnds = stations.reduce((sum, { overlay }) => sum + overlay.state, 0)
  expect(await sent(stations[1])).toBe(linkEnds - (stations.length - 1))
})

/** The live hosts' zones cover the torus once, and each host knows exactly those that touch its own. */
function expectTiled(stations) {
  const territories = stations.filter(({ alive }) => alive).map(({ overlay }) => overlay.territory)
  const zones = territories.flatMap(({ own }) => own.zones)
  expect([union(zones, []), volumeOf(zones)]).toEqual([[''], 1])
  for (const { own, torus, neighbours } of territories) {
    const touching = territories.filter((other) => other.own !== own && torus.touch(own.zones, other.own.zones))
    expect(own.zones).not.toEqual([])
    expect(new Set(neighbours.keys())).toEqual(new Set(touching.map((other) => other.own.member.host)))
  }
}

test('hosts that join a CAN all at once split it up, and are handed its keys', async () => {
  const world = new World(1)
  const { timeline } = world
  const stations = await Promise.all(Array.from({ length: 33 }, () => addOverlayHost(world, (init) => new Can(init))))
  const keys = Array.from({ length: 50 }, (_, index) => keyAt(1, index))
  const [founder] = stations
  await founder.overlay.join()
  await Promise.all(keys.map((key) => founder.overlay.publish(key)))
  await timeline.finish(Promise.all(stations.slice(1).map(({ overlay }) => overlay.join(founder.member))), DAY_MS)
  for (const { overlay } of stations) overlay.start()
  await timeline.run(2 * MINUTE_MS)
  expectTiled(stations)
  const routes = await timeline.finish(Promise.all(keys.map((key) => stations[7].overlay.lookup(key))), DAY_MS)
  expect(new Set(routes.map(({ owner }) => owner.host)).size).toBeGreaterThan(10)
  expect(world.violations).toEqual([])
})

test.for([2, 3])('neighbours take over the zones of a fifth of a CAN in %i dimensions', async (dimensions) => {
  const deployment = await deployOverlay('can', { seed: 1, nodes: 64, dimensions })
  failHosts(deployment, 0.2)
  await deployment.world.timeline.run(10 * MINUTE_MS)
  expectTiled(deployment.stations)
  expect(deployment.world.violations).toEqual([])
})

test('a host of a CAN that was taken for dead gets a zone again, and no zone has two owners', async () => {
  const { world, stations, hosts } = await deployOverlay('can', { seed: 1, nodes: 32 })
  const away = hosts[9]
  // It hangs: it neither answers nor keeps up.
  const { handlers } = stations[9].overlay.init.rpc
  const served = [...handlers]
  handlers.clear()
  stations[9].overlay.stop()
  await world.timeline.run(5 * MINUTE_MS)
  expectTiled(stations.filter(({ member }) => member.host !== away))
  for (const [method, handler] of served) handlers.set(method, handler)
  stations[9].overlay.start()
  await world.timeline.run(5 * MINUTE_MS)
  expectTiled(stations)
})

test('with time for repair, lookups meet far fewer dead hosts', async () => {
  for (const overlay of ['can', 'chord']) {
    const input = { seed: 1, overlay, nodes: 40, lookups: 256, fail: 0.2 }
    const atOnce = (await simulate('lookups', input)).figures
    const { figures } = await simulate('lookups', { ...input, wait: 400 })
    expect(figures.wrong).toBe(0)
    expect(figures.meanTimeouts).toBeLessThan(atOnce.meanTimeouts / 4)
  }
})

test.for([
  ['lookups', { overlay: 'can', churn: 1 }, 'no use for --churn'],
  ['lookups', { overlay: 'flood', positions: 2 }, 'no use for --positions'],
  ['lookups', { overlay: 'directory', successors: 2 }, 'no use for --successors'],
  ['lookups', { dimensions: 3 }, 'no use for --dimensions'],
  ['lookups', { overlay: 'can', wait: 60 }, 'needs --fail'],
  ['lookups', { overlay: 'can', dimensions: 1, nodes: 2000 }, 'more --dimensions'],
  ['lookups', { overlay: 'flood', nodes: undefined }, 'with --nodes'],
  ['split', { overlay: 'can' }, 'one-hop or chord'],
])('%s refuses %o', async ([scenario, input, message]) => {
  await expect(simulate(scenario, { seed: 1, nodes: 8, ...input })).rejects.toThrow(message)
})

test('the command runs one overlay, or compares them all and plots that', async () => {
  const workspace = new Workspace()
  onTestFinished(() => workspace.close())
  const cli = workspace.folder()
  const [one, all, misuse, unwritable] = await Promise.all([
    cli.json('sim', '--overlay', 'can', '--dimensions', '3', '--nodes', '16', '--lookups', '50', '--fail', '0.1'),
    cli.json('sim', '--compare', '--nodes', '64', '--lookups', '64'),
    cli.run('sim', '--compare', '--fail', '0.5'),
    cli.run('sim', '--compare', '--plot', 'no/such/folder.svg'),
  ])
  expect(one).toEqual({ lookups: 50, wrong: 0, meanHops: expect.any(Number), meanTimeouts: expect.any(Number) })
  expect(all.results.map(({ overlay }) => overlay)).toEqual(['one-hop', 'chord', 'can', 'flood', 'directory'])
  expect(all.plot).toBe(join(workspace.root, 'lookups.svg'))
  expect(readFileSync(all.plot, 'utf8')).toMatch(/^<svg(?![^]*NaN)[^]*directory[^]*<\/svg>\n$/)
  expect(misuse).toMatchObject({ status: 2, stderr: expect.stringContaining('--fail') })
  expect(unwritable).toMatchObject({ status: 1, stderr: expect.stringMatching(/^[^\n]*Cannot write the plot/) })
})
