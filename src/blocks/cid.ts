import { CID } from 'multiformats/cid'
import * as Digest from 'multiformats/hashes/digest'
import { identity } from 'multiformats/hashes/identity'
import { InvalidInputError, messageOf } from '../errors.ts'
import { fromHex, toHex } from '../ring/hash.ts'
import { ID_BYTES, type Id } from '../ring/id.ts'

const SHA256 = 0x12

export function cidOf(codec: number, id: Id): CID {
  return CID.createV1(codec, Digest.create(SHA256, fromHex(id)))
}

/** IPFS can put a tiny block inside its own CID. Nobody stores such a block. */
export function isInline(cid: CID): boolean {
  return cid.multihash.code === identity.code
}

export function ringIdOf(cid: CID): Id {
  const { code, digest } = cid.multihash
  if (code === SHA256 && digest.length === ID_BYTES) return toHex(digest)
  throw new InvalidInputError(`${cid.toString()} is not a sha-256 CID, and Ringstore stores no other kind.`)
}

/** Reads a CID as people paste it: with spaces or quotes around it, or with its base32 in capitals. */
export function parseCid(input: CID | string): CID {
  if (typeof input !== 'string') {
    const cid = CID.asCID(input)
    if (cid === null) throw new InvalidInputError('Expected a CID, or a CID as a string.')
    return cid
  }
  const text = input.replace(/^[\s"'`]+/, '').replace(/(?<![\s"'`])[\s"'`]+$/, '')
  try {
    return CID.parse(text.startsWith('B') ? text.toLowerCase() : text)
  } catch (error) {
    throw new InvalidInputError(`${JSON.stringify(text.slice(0, 100))} is not a CID: ${messageOf(error)}.`)
  }
}

/** The start of the multicodec table's private range. A private space's CIDs have their codec moved up by it. */
const PRIVATE_CODECS = 0x30_0000

export function isPrivate({ code }: CID): boolean {
  return code >= PRIVATE_CODECS && code < PRIVATE_CODECS + 0x10_0000
}

export function toPrivate(cid: CID): CID {
  return cid.code < 0x10_0000 ? CID.createV1(cid.code + PRIVATE_CODECS, cid.multihash) : cid
}

export function fromPrivate(cid: CID): CID {
  return isPrivate(cid) ? CID.createV1(cid.code - PRIVATE_CODECS, cid.multihash) : cid
}

export function refusePrivate(cid: CID): CID {
  if (!isPrivate(cid)) return cid
  throw new InvalidInputError(`${cid.toString()} is encrypted. Read it through the private space that it was added to.`)
}
