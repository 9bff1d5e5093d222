// The two ways out of a ring: a host hands over its data and leaves, or a member gives up on a host that is gone.

import type { Chord } from '../chord/chord.ts'
import type { Replicator } from '../dhash/host/replicator.ts'
import { leave as handOver, type LeaveOptions } from '../dhash/repair/leave.ts'
import { InvalidInputError, NotAuthorizedError } from '../errors.ts'
import type { RegisterHost } from '../registers/register-host.ts'
import { hostLabel, hostsNamed, type Member } from '../ring/member.ts'
import type { Engine } from '../storage/engine.ts'
import { systemClock } from '../time/clock.ts'
import { eraseKeyring } from './saved-keyring.ts'

const MAX_HOSTS_LISTED = 10

interface Leaver {
  chord: Chord
  engine: Engine
  /** A client has none. */
  replicator: Pick<Replicator, 'suppliedBytes' | 'custody'> | undefined
  registers: Pick<RegisterHost, 'upkeep'> | undefined
  /** Aborts when the node stops. */
  signal: AbortSignal
}

export async function leave(
  { chord, engine, replicator, registers, signal: stopping }: Leaver,
  { signal, onProgress }: LeaveOptions,
): Promise<void> {
  if (replicator === undefined) throw new InvalidInputError('This node is a client and holds no data, so just stop it.')
  await handOver(
    {
      chord,
      engine,
      clock: systemClock,
      sentBytes: () => replicator.suppliedBytes,
      seatsLeft: () => registers!.upkeep.seatsToHandOver,
      forgetRing: async () => {
        await eraseKeyring(engine)
        await replicator.custody.erase()
      },
    },
    { signal: AbortSignal.any(signal === undefined ? [stopping] : [signal, stopping]), onProgress },
  )
}

export async function forget({ chord }: Pick<Leaver, 'chord'>, target: string): Promise<string[]> {
  if (chord.self === undefined)
    throw new NotAuthorizedError('Only a member can give up on a host, and this node is a client.')
  const text = String(target).trim()
  if (text === 'lost') return chord.forget(chord.awaited())
  const member = hostMeantBy(chord, text)
  const { host } = member
  const forgotten = host === chord.self.host ? [] : await chord.forget([host])
  if (forgotten.length > 0) return forgotten
  throw new InvalidInputError(`${hostLabel(member, 'full')} is alive. To take it out of the ring, run "leave" on it.`)
}

function hostMeantBy({ view: { table } }: Chord, text: string): Member {
  const matches = hostsNamed(
    [...table.hosts(), ...table.goneHosts()].map(({ member }) => member),
    text,
  )
  // A machine that has been set up afresh has its old name, and the host that it was should not be in the way for ever.
  const current = matches.filter(({ host, phase }) => phase !== 'left' && table.get(host)!.standing !== 'forgotten')
  const found = current.length > 0 ? current : matches
  if (found.length === 1) return found[0]!
  if (found.length === 0)
    throw new InvalidInputError(`This node knows no host ${text}. "status" lists those it misses.`)
  const listed = found.slice(0, MAX_HOSTS_LISTED).map((member) => hostLabel(member, 'full'))
  const rest = found.length > listed.length ? ', and others that "members" lists' : ''
  throw new InvalidInputError(
    `${JSON.stringify(text)} could mean ${found.length} hosts: ${listed.join(', ')}${rest}. Give the peer id of one.`,
  )
}
