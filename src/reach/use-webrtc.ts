import { WebRtc, type WebRtcComponents } from '../net/webrtc.ts'
import type { RingstoreComponents } from '../net/components.ts'
import type { Session } from '../service/session.ts'

/** Lets a standalone member go direct over WebRTC. Its STUN servers are the given ones, or else its own relays. */
export async function useWebRtc(components: RingstoreComponents, session: Session, stun: string[]): Promise<void> {
  const { reach, rpc } = session
  const stunUrls = (): string[] => (stun.length > 0 ? stun : reach.relays.stunUrls())
  reach.webRtc = new WebRtc(components as RingstoreComponents & WebRtcComponents, rpc.paths, stunUrls)
  await reach.webRtc.listen((host) => session.memberOf(host) !== undefined)
}
