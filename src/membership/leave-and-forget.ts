// The two ways out of a ring: a host hands over its data and leaves, or a member gives up on a host that is gone.

import type { Chord } from '../chord/chord.ts'
import type { Replicator } from '../dhash/host/replicator.ts'
import { leave as handOver, type LeaveOptions } from '../dhash/repair/leave.ts'
import { InvalidInputError, NotAuthorizedError } from '../errors.ts'
import type { Engine } from '../storage/engine.ts'
import { systemClock } from '../time/clock.ts'
import { eraseKeyring } from './saved-keyring.ts'

interface Leaver {
  chord: Chord
  engine: Engine
  /** A client has none. */
  replicator: Pick<Replicator, 'suppliedBytes' | 'custody'> | undefined
  /** Aborts when the node stops. */
  signal: AbortSignal
}

export async function leave(
  { chord, engine, replicator, signal: stopping }: Leaver,
  { signal, onProgress }: LeaveOptions,
): Promise<void> {
  if (replicator === undefined) throw new InvalidInputError('This node is a client and holds no data, so just stop it.')
  await handOver(
    {
      chord,
      engine,
      clock: systemClock,
      sentBytes: () => replicator.suppliedBytes,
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
  const host = String(target).trim()
  if (host === 'lost') return chord.forget(chord.awaited())
  const forgotten = host === chord.self.host ? [] : await chord.forget([host])
  if (forgotten.length > 0) return forgotten
  throw new InvalidInputError(`${host} is alive. To take it out of the ring, run "leave" on it.`)
}
