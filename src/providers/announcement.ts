import type { PeerId, PrivateKey } from '@libp2p/interface'
import { peerIdFromPublicKey } from '@libp2p/peer-id'
import { RecordEnvelope } from '@libp2p/peer-record'
import { MAX_ADDRESSES } from '../limits.ts'
import { MAX_ANNOUNCEMENT_BYTES } from './limits.ts'
import { Announcement } from './pb/providers.ts'

/** Both are signed with the payload, so that nothing else that a peer signs can pass for an announcement. */
const DOMAIN = 'ringstore/1/provider'
const PAYLOAD_TYPE = new TextEncoder().encode(`/${DOMAIN}`)

export interface Announced extends Announcement {
  /** Whoever signed it. */
  peer: PeerId
}

/**
 * Signs an announcement with the provider's own key. The record's signature does not show who announced, because every
 * writer has the shared space's key.
 */
export async function sealAnnouncement(key: PrivateKey, announcement: Announcement): Promise<Uint8Array> {
  const payload = Announcement.encode(announcement)
  const record = { domain: DOMAIN, codec: PAYLOAD_TYPE, marshal: () => payload, equals: () => false }
  return (await RecordEnvelope.seal(record, key)).marshal()
}

/** Gives `undefined` for anything but an announcement that is signed by the key in it. */
export async function openAnnouncement(sealed: Uint8Array): Promise<Announced | undefined> {
  if (sealed.length > MAX_ANNOUNCEMENT_BYTES) return undefined
  try {
    const { payload, publicKey } = await RecordEnvelope.openAndCertify(sealed, DOMAIN)
    const announcement = Announcement.decode(payload, { limits: { addresses: MAX_ADDRESSES } })
    return { ...announcement, peer: peerIdFromPublicKey(publicKey) }
  } catch {
    return undefined
  }
}
