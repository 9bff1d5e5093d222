// A chain of signatures shows by what right a key acts: as a user's device, or as the holder of a token. It travels with
// whatever it signs, so anyone can check it without asking anybody. protocols/authority.md lists its forms.

import { publicKeyFromRaw } from '@libp2p/crypto/keys'
import type { PrivateKey, PublicKey } from '@libp2p/interface'
import QuickLRU from 'quick-lru'
import { NotAuthorizedError } from '../errors.ts'
import { sha256, toHex } from '../ring/hash.ts'
import { KEY_BYTES } from './cipher.ts'
import * as pb from './pb/authority.ts'
import { decoding, signNow, verifyNow } from './signatures.ts'

/** In wire order. */
const LINK_KINDS = ['successor', 'device', 'write', 'read', 'holder'] as const
type LinkKind = (typeof LINK_KINDS)[number]

/** The kinds of link that a chain may have, in order. */
const FORMS = /^((successor )*(device (read |write (holder device )?)?)?|holder device )$/
export const MAX_LINKS = 12
export const MAX_CHAIN_BYTES = 4096
export const ORIGIN_BYTES = 32
/** Every version brings its chain, and most come from a few devices. Checking one takes a signature for each link. */
const REMEMBERED_CHAINS = 2048

/** Who wrote something. Both are public keys, as hex. */
export interface AuthorInfo {
  /** The same on all the devices of one recovery secret. */
  user: string
  /** The same for all that one data folder, or one browser profile, writes. */
  device: string
}

/** A device or a grant, as its link describes it. */
export interface Grantee {
  /** As hex. */
  key: string
  /** Stands for the whole link. Whoever made a grant could make another with the same key. */
  linkId: string
  wrapKey: Uint8Array
  atMs: number
}

/** A chain whose signatures have been checked. Keys are hex. */
export interface Chain {
  bytes: Uint8Array
  /** The root, and then each successor that the chain names. */
  users: [string, ...string[]]
  /** The last of `users`. */
  user: string
  /** The space that the chain is about, if it is about one. An old space's id is the root. */
  space: string
  origin: Uint8Array | undefined
  /** The device of `user` that the chain goes through. The recovery secret and an old token's holder have none. */
  device: Grantee | undefined
  grant: (Grantee & { write: boolean; expiresAtMs: number }) | undefined
  /** It ends at the device of someone who holds a token. */
  byToken: boolean
  /** The last key. */
  signer: PublicKey
  author: AuthorInfo
}

/** What it takes to sign: a private key, and the chain that ends at it. */
export interface Signer {
  key: PrivateKey
  chain: Chain
}

export function spaceIdOf(root: Uint8Array, origin: Uint8Array | undefined): Uint8Array {
  return origin === undefined ? root : sha256('ringstore/1/space\n', root, origin)
}

export function signLink(by: PrivateKey, kind: LinkKind, fields: Partial<pb.Link> & { key: Uint8Array }): pb.Link {
  const link = { atMs: 0, expiresAtMs: 0, ...fields, kind: LINK_KINDS.indexOf(kind) }
  return { ...link, signature: signNow(by, 'link', pb.Link.encode(link)) }
}

export function startChain(root: Uint8Array, origin?: Uint8Array): Chain {
  return openChain(pb.Chain.encode({ root, origin }))
}

export function extendChain({ bytes }: Chain, ...links: pb.Link[]): Chain {
  const chain = pb.Chain.decode(bytes)
  return openChain(pb.Chain.encode({ ...chain, links: [...chain.links, ...links] }))
}

export function linksOf({ bytes }: Chain): pb.Link[] {
  return pb.Chain.decode(bytes).links
}

const opened = new QuickLRU<string, Chain>({ maxSize: REMEMBERED_CHAINS })

/** Decodes and verifies a chain. Whether it has been revoked is for the access log to say. */
export function openChain(bytes: Uint8Array): Chain {
  if (bytes.length > MAX_CHAIN_BYTES) throw new NotAuthorizedError(`A chain may have ${MAX_CHAIN_BYTES} bytes.`)
  const name = toHex(bytes)
  let chain = opened.get(name)
  // A copy, or the cache would keep the whole message that the chain came in.
  if (chain === undefined) opened.set(name, (chain = verified(Uint8Array.from(bytes))))
  return chain
}

function verified(bytes: Uint8Array): Chain {
  const { root, links, origin } = decoding('A chain', () => pb.Chain.decode(bytes, { limits: { links: MAX_LINKS } }))
  const kinds = links.map(({ kind }) => LINK_KINDS[kind])
  const keys = [root, ...links.map(({ key }) => key)]
  const wellFormed =
    FORMS.test(kinds.map((kind) => `${kind} `).join('')) &&
    [...keys, ...links.flatMap(({ wrapKey }) => wrapKey ?? [])].every(({ length }) => length === KEY_BYTES) &&
    (origin === undefined || (origin.length === ORIGIN_BYTES && kinds[0] !== 'holder'))
  if (!wellFormed) throw new NotAuthorizedError('A chain of grants has a form that this version does not know.')
  for (const [index, { signature, ...link }] of links.entries()) {
    if (!verifyNow(publicKeyFromRaw(keys[index]!), 'link', pb.Link.encode(link), signature))
      throw new NotAuthorizedError('A grant is forged: it was not signed by the key that it comes from.')
  }

  const space = toHex(spaceIdOf(root, origin))
  const successors = kinds.filter((kind) => kind === 'successor').length
  const grant = links.find((_, index) => kinds[index] === 'write' || kinds[index] === 'read')
  if (grant !== undefined && toHex(grant.space ?? new Uint8Array(0)) !== space)
    throw new NotAuthorizedError('A grant is for another space.')
  const hex = keys.map(toHex)
  const byToken = kinds.includes('holder')
  return {
    bytes,
    users: hex.slice(0, successors + 1) as Chain['users'],
    user: hex[successors]!,
    space,
    origin,
    device: kinds[successors] === 'device' ? granteeOf(links[successors]!) : undefined,
    grant: grant && { ...granteeOf(grant), write: kinds.includes('write'), expiresAtMs: grant.expiresAtMs || Infinity },
    byToken,
    signer: publicKeyFromRaw(keys.at(-1)!),
    author: { user: byToken ? hex.at(-2)! : hex[successors]!, device: hex.at(-1)! },
  }
}

function granteeOf({ key, wrapKey = key, atMs, signature }: pb.Link): Grantee {
  return { key: toHex(key), linkId: toHex(sha256(signature)), wrapKey, atMs }
}

/** Whether it ends at its user's own device, or at the recovery secret, and so at no token. */
export function isUsersOwn({ grant, byToken }: Chain): boolean {
  return grant === undefined && !byToken
}
