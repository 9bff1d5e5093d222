import type { RingstoreComponents } from '../net/components.ts'
import type { Libp2pRpc } from '../net/libp2p-rpc.ts'
import type { Host, Member } from '../ring/member.ts'
import type { Surroundings } from '../time/routine.ts'

/** What `Reach` and its helpers take from the node. */
export interface ReachParts extends Surroundings {
  components: RingstoreComponents
  rpc: Libp2pRpc
  /** This node stores, so others have to reach it. */
  member: boolean
  /** An open ring has no relays. */
  open: boolean
  signal: AbortSignal
  memberOf: (host: Host) => Member | undefined
  /** Called when this node's addresses may have changed. */
  onMove(): void
  say(message: string): void
}
