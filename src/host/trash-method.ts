import type { PeerCalls } from '../chord/routing.ts'
import type { DHash } from '../dhash/dhash.ts'
import { InvalidInputError } from '../errors.ts'
import { KiB } from '../limits.ts'
import { wireAddress } from '../net/method-codes.ts'
import type { Method } from '../net/rpc.ts'
import type { Engine } from '../storage/engine.ts'
import { TrashReply, TrashRequest } from './pb/trash.ts'
import { INVITE_ACCOUNT, USAGE_ROWS } from './report-methods.ts'
import { measureTrash } from './trash-size.ts'

export const TRASH: Method<TrashRequest, TrashReply> = {
  ...wireAddress('chord', 'trash'),
  role: 'writer',
  request: TrashRequest,
  reply: TrashReply,
  maxRequestBytes: KiB,
  maxReplyBytes: 64 * KiB,
}

/** Tells callers how much of each account is in this host's trash. */
export function serveTrash(peers: Pick<PeerCalls, 'handle'>, dhash: DHash, engine: Engine): void {
  peers.handle(TRASH, async ({ after }, { invite }) => {
    if (after !== undefined && !/^[0-9a-f]{64} ([0-9a-f]{66})?$/.test(`${after.pin} ${after.key ?? ''}`))
      throw new InvalidInputError('That is not a place among the blocks.')
    const { bytes, next } = await measureTrash(dhash, engine, after)
    // A writer learns only what its own invite has stored.
    const shown = (name: string): boolean =>
      invite === undefined ? name.startsWith('s:') || name.startsWith(INVITE_ACCOUNT) : name === INVITE_ACCOUNT + invite
    const accounts = [...bytes].filter(([name]) => shown(name)).map(([name, total]) => ({ name, bytes: total }))
    return { accounts: accounts.sort((a, b) => b.bytes - a.bytes).slice(0, USAGE_ROWS), next }
  })
}
