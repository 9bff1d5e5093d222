// One node and two client processes. One floods the node, and the other is timed with and without that.
import { startNode } from '../harness/cli.js'
import { inTurns } from '../harness/load.js'
import { connected } from '../harness/sources.js'

const MIN_RATIO = 0.5
const MAX_MIB = 250

/** Calls in flight. Each flood has more than a client will put on the wire at once. */
const MODEST = { smallGets: 8 }
const FLOODS = {
  '1 KiB gets': { smallGets: 1024 },
  '1 MiB puts': { largePuts: 32 },
  '1 MiB puts and gets': { largePuts: 32, largeGets: 96 },
}
/** For a flood to reach its full strength. */
const RISE_MS = 250

export async function flood({ workspace, repeats, small }) {
  const node = await startNode(workspace, undefined, ['--replicas', '1'])
  const invite = await node.ask(['invite', '--role', 'writer'])
  const [modest, flooder] = await Promise.all([0, 1].map(() => connected(workspace, 'ringstore-crowd', invite)))
  await modest.call('fill', { seed: 'modest', counts: { small: 256 } })
  await flooder.call('fill', { seed: 'flooder', counts: { small: 1024, large: small ? 16 : 96 } })

  const measure = () => modest.call('measure', { inFlight: MODEST, windowMs: small ? 500 : 1000 })
  const beside = (inFlight) => async () => {
    await flooder.call('begin', { inFlight, riseMs: RISE_MS })
    return { ...(await measure()), flooder: await flooder.call('end') }
  }
  const [alone, ...flooded] = await inTurns(repeats, measure, ...Object.values(FLOODS).map(beside))

  const ratesOf = (rounds) => rounds.map(({ perSecond }) => perSecond)
  const refused = [alone, ...flooded].flat().reduce((sum, round) => sum + round.refused, 0)
  return [
    ...Object.keys(FLOODS).flatMap((name, index) => [
      {
        work: `a client's 1 KiB gets, beside a flood of ${name}`,
        unit: 'gets/s',
        ours: ratesOf(flooded[index]),
        peer: { name: 'with no flood', samples: ratesOf(alone) },
        minRatio: MIN_RATIO,
      },
      { work: `that flood of ${name}`, unit: 'calls/s', ours: ratesOf(flooded[index].map((round) => round.flooder)) },
    ]),
    { work: "the client's failures", unit: 'calls', ours: [refused], max: 0 },
    { work: 'peak memory of the flooded node', unit: 'MiB', ours: [await node.stop()], max: MAX_MIB },
  ]
}
