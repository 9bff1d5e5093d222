import type { Keyring } from '../access/keyring.ts'
import type { SpaceKeys } from '../access/space-keys.ts'
import type { Chord } from '../chord/chord.ts'
import type { Replicator } from '../dhash/host/replicator.ts'
import type { Placement } from '../dhash/placement.ts'
import type { InviteBook } from '../membership/invite-book.ts'
import type { NodeAccess } from '../membership/node-access.ts'
import type { Libp2pRpc } from '../net/libp2p-rpc.ts'
import type { Reach } from '../reach/reachability.ts'
import type { RegisterHost } from '../registers/register-host.ts'
import type { Engine } from '../storage/engine.ts'
import type { RingClock } from '../time/ring-clock.ts'
import type { BackgroundErrors } from './background-errors.ts'

/** What the reports of this folder are made from. */
interface Reportable {
  name: string | undefined
  access: NodeAccess
  keyring: Keyring
  chord: Chord
  placement: Placement
  clock: RingClock
  engine: Pick<Engine, 'storedBytes' | 'entryCount'>
  rpc: Libp2pRpc
  reach: Pick<Reach, 'addresses' | 'status'>
  errors: Pick<BackgroundErrors, 'count' | 'last'>
  onError: (error: unknown) => void
  /** A client has neither of these two. */
  replicator: Replicator | undefined
  registers: RegisterHost | undefined
  /** Only a member of a closed ring has one. */
  inviteBook: Pick<InviteBook, 'list'> | undefined
  sharedKeys(): Promise<SpaceKeys>
  pinKeys(): Promise<SpaceKeys>
}

/** The named parts of a running node. Each function asks for those that it uses. */
export type NodeParts<Name extends keyof Reportable> = Pick<Reportable, Name>
