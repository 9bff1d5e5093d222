import { createPublicKey, sign, X509Certificate } from 'node:crypto'
import { publicKeyFromRaw } from '@libp2p/crypto/keys'
import type { Ed25519PrivateKey, PeerId } from '@libp2p/interface'
import { peerIdFromPublicKey } from '@libp2p/peer-id'
import { importPrivateKey } from '../../access/primitives.ts'

const [INTEGER, BITS, OID, TEXT, TIME, SEQUENCE, SET] = [0x02, 0x03, 0x06, 0x0c, 0x18, 0x30, 0x31]

/** One DER value, of under 256 bytes. */
function der(tag: number, ...parts: (Uint8Array | number[] | string)[]): Buffer {
  const content = Buffer.concat(parts.map((part) => Buffer.from(part as string)))
  return Buffer.concat([Buffer.from([tag, ...(content.length < 0x80 ? [] : [0x81]), content.length]), content])
}

/**
 * A self-signed certificate whose key is the peer's own. Only that key is ever read, so all else is constant.
 * A library for X.509 would take 22 MiB of every node's memory to write these 230 bytes.
 */
export function certificateOf(identity: Ed25519PrivateKey): { key: string; cert: string } {
  const key = importPrivateKey(identity)
  const ed25519 = der(SEQUENCE, der(OID, [0x2b, 0x65, 0x70]))
  const name = der(SEQUENCE, der(SET, der(SEQUENCE, der(OID, [0x55, 0x04, 0x03]), der(TEXT, 'peer'))))
  const validity = der(SEQUENCE, der(TIME, '20000101000000Z'), der(TIME, '99991231235959Z'))
  const subjectKey = createPublicKey(key).export({ type: 'spki', format: 'der' })
  const body = der(SEQUENCE, der(INTEGER, [1]), ed25519, name, validity, name, subjectKey)
  const certificate = der(SEQUENCE, body, ed25519, der(BITS, [0], sign(null, body, key)))
  return {
    key: key.export({ type: 'pkcs8', format: 'pem' }) as string,
    cert: new X509Certificate(certificate).toString(),
  }
}

/** Whose certificate it is. The handshake has shown that the other side holds its private key. */
export function ownerOf(certificate: X509Certificate | undefined): PeerId {
  if (certificate?.publicKey.asymmetricKeyType !== 'ed25519') throw new Error('The peer showed no Ed25519 certificate')
  const { x } = certificate.publicKey.export({ format: 'jwk' })
  return peerIdFromPublicKey(publicKeyFromRaw(Buffer.from(x!, 'base64url')))
}
