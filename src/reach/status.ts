/** How other nodes reach this one. */
export interface ReachStatus {
  /**
   * - `direct`: members have dialled it.
   * - `relayed`: it cannot be dialled, and is reached through `relays`.
   * - `unreachable`: it cannot be dialled, and has no relay.
   * - `unchecked`: it listens, and no member on another machine has tried it yet.
   * - `client`: nobody needs to reach it.
   */
  state: 'direct' | 'relayed' | 'unreachable' | 'unchecked' | 'client'
  /** The peer ids of the members that relay for it. */
  relays: string[]
  /** Its IP address, as another member sees it. */
  observedAddress?: string | undefined
  /** How many members it is connected to, by the best path to each. */
  connections: { direct: number; webrtc: number; relayed: number }
  /** It can try WebRTC. An embedded node cannot, nor can one that has failed to load the optional module. */
  webrtc: boolean
}
