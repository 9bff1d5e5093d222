import { DAY_MS, MINUTE_MS, SECOND_MS } from '../../limits.ts'
import { sample } from '../../time/clock.ts'
import { forgetTheDead } from '../checks.ts'
import type { Faults } from '../faults.ts'
import type { Machine } from '../machine.ts'
import type { World } from '../world.ts'
import type { Facts } from './facts.ts'
import { FAULTY_MS, LIFE_CYCLE_MS } from './periods.ts'

const YEAR_MS = 365 * DAY_MS
/** From a wrong time zone to a clock that has started from 1970. */
const CLOCK_ERRORS_MS = [10 * MINUTE_MS, DAY_MS / 3, 40 * DAY_MS, YEAR_MS, 60 * YEAR_MS - DAY_MS]

/**
 * The faults that come from how people use machines: long absences, travel, upgrades and wrong clocks. They are added
 * to `Faults.kinds`, and docs/simulator.md describes each one.
 */
export function everydayFaults(world: World, faults: Faults, facts: Facts): Faults['kinds'] {
  const { timeline, machines } = world
  const running = (): Machine[] => machines.filter(({ process }) => process?.serving === true)
  const longMs = (): number => LIFE_CYCLE_MS * (0.7 + timeline.random())
  const someError = (): number => timeline.pick([1, -1])! * timeline.pick(CLOCK_ERRORS_MS)!

  function setClocks(chosen: Machine[], errorMs: number): string | undefined {
    for (const machine of chosen) machine.skewMs = errorMs
    timeline.after(timeline.pick([5 * SECOND_MS, MINUTE_MS, longMs(), FAULTY_MS])!, () => {
      const wrong = chosen.filter(({ skewMs }) => skewMs === errorMs)
      const what = faults.each(wrong, 'has its clock set right', (machine) => (machine.skewMs = 0))
      if (what !== undefined) world.note(what)
    })
    return faults.each(chosen, `has its clock off by ${(errorMs / DAY_MS).toFixed(2)} days`, () => undefined)
  }

  return {
    absence: () =>
      faults.each(sample(timeline, running(), timeline.between(1, 2)), 'is switched off for long', (machine) =>
        faults.outage(machine, longMs()),
      ),
    sleep: () => faults.each(sample(timeline, running(), 1), 'sleeps for long', (machine) => machine.pause(longMs())),
    shifts: () => {
      const off = machines.filter(({ process, client }) => process === undefined && !client)
      const on = world.members()
      const leaving = off.length > 0 ? on : sample(timeline, on, Math.ceil(on.length / 3))
      for (const machine of off) faults.start(machine)
      return faults.each(leaving, 'goes off, as those that were off come on', (machine) =>
        faults.outage(machine, MINUTE_MS * (0.5 + timeline.random())),
      )
    },
    journey: () => {
      const clients = machines.filter(({ client }) => client)
      const party = [...sample(timeline, world.members(), timeline.between(1, 2)), ...sample(timeline, clients, 1)]
      const away = new Set(party.map(({ host }) => host))
      faults.block((from, to) => away.has(from) !== away.has(to), longMs())
      return `[${[...away].join(', ')}] is cut off for long, and goes on working`
    },
    restart: () =>
      faults.each(sample(timeline, running(), timeline.between(1, 3)), 'restarts', (machine) =>
        faults.outage(machine, SECOND_MS),
      ),
    disaster: () => {
      const settled = world.members().filter(({ process }) => process!.chord.self!.phase === 'settled')
      const count = Math.min(world.replicas.wanted, settled.length - 2)
      // When half of the hosts have died, the rest cannot give up on them alone, so an operator forgets the dead ones.
      timeline.after(MINUTE_MS, () => {
        const someHostIsOff = machines.some(({ client, retired, awake }) => !client && !retired && !awake)
        if (forgetTheDead(world) && someHostIsOff) facts.forgotWhileHostOff = true
      })
      return faults.each(sample(timeline, settled, Math.max(0, count)), 'burns', (machine) => faults.kill(machine))
    },
    upgrade: () => {
      const older = running().filter(({ newer }) => !newer)
      const chosen = timeline.random() < 0.5 ? older : sample(timeline, older, 2)
      return faults.each(chosen, 'restarts with a newer version', (machine) => {
        machine.newer = true
        faults.outage(machine, SECOND_MS)
      })
    },
    wrongClock: () => {
      // A second host gets a wrong clock only if most hosts would still be right. A wrong majority excuses so much that
      // it is left to `wrongTimeServer`.
      const wrong = machines.filter(({ skewMs, client }) => skewMs !== 0 && !client).length
      const spare = wrong === 0 || 2 * (wrong + 1) < world.members().length
      const candidates = machines.filter(({ client }) => client || spare)
      return setClocks(sample(timeline, candidates, 1), someError())
    },
    wrongTimeServer: () =>
      setClocks(
        machines.filter(() => timeline.random() < 0.8),
        someError(),
      ),
    leap: () => {
      const days = timeline.between(7, 70)
      timeline.leap(days * DAY_MS)
      return `${days} days pass, with every machine suspended`
    },
  }
}
