import { MINUTE_MS } from '../../limits.ts'
import { keyAt } from '../lookups/deployment.ts'
import { worldFor, type SimInput, type SimResult } from './input.ts'

/** Hosts lie at random on a square whose side is this one-way delay, so round trips run from about 10 to 450 ms. */
const MAP_MS = 150
const ACCESS_MS = { least: 1, most: 10 }

/** The median time to find an id's holders with the member cache off, with and without server selection. */
export async function runLatency(input: SimInput): Promise<SimResult> {
  const violations: string[] = []
  const [plainMs, selectedMs] = [await medianMs(input, false, violations), await medianMs(input, true, violations)]
  return { figures: { plainMs, selectedMs, saved: 1 - selectedMs / plainMs }, violations }
}

async function medianMs(input: SimInput, selection: boolean, violations: string[]): Promise<number> {
  const { positions = 1, lookups = 5000 } = input
  const { world, nodes } = worldFor({ ...input, positions, overlay: 'chord' }, { stores: false, selection })
  const { timeline } = world
  await world.populate(nodes, (machine) => {
    machine.site = {
      x: MAP_MS * timeline.random(),
      y: MAP_MS * timeline.random(),
      accessMs: timeline.between(ACCESS_MS.least, ACCESS_MS.most),
    }
  })
  await timeline.run(MINUTE_MS)

  const timings: Promise<number>[] = []
  for (let index = 0; index < lookups; index++) {
    const startedAt = timeline.now()
    const locating = timeline.pick(world.machines)!.process!.chord.locate(keyAt(input.seed, index))
    timings.push(locating.then(() => timeline.now() - startedAt))
    await timeline.run(1)
  }
  const times = await timeline.finish(Promise.all(timings), MINUTE_MS)
  violations.push(...world.violations)
  return times.sort((a, b) => a - b)[times.length >> 1]!
}
