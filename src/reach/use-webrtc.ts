import type { RingstoreComponents } from '../net/components.ts'
import { WebRtc, type WebRtcComponents } from '../net/libp2p-patches/webrtc.ts'
import type { Libp2pRpc } from '../net/libp2p-rpc.ts'
import type { Host, Member } from '../ring/member.ts'
import type { Reach } from './reachability.ts'

export interface WebRtcNode {
  readonly reach: Pick<Reach, 'relays' | 'webRtc'>
  readonly rpc: Pick<Libp2pRpc, 'paths'>
  memberOf(host: Host): Member | undefined
}

/** Lets a standalone member go direct over WebRTC. Its STUN servers are the given ones, or else its own relays. */
export async function useWebRtc(components: RingstoreComponents, node: WebRtcNode, stun: string[]): Promise<void> {
  const { reach, rpc } = node
  const stunUrls = (): string[] => (stun.length > 0 ? stun : reach.relays.stunUrls())
  reach.webRtc = new WebRtc(components as WebRtcComponents, rpc.paths, stunUrls)
  await reach.webRtc.listen((host) => node.memberOf(host) !== undefined)
}
