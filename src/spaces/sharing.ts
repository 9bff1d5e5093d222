// Making, listing and revoking the tokens of a space or a volume.

import { fromString } from 'uint8arrays/from-string'
import { toString } from 'uint8arrays/to-string'
import type { Shareable, ShareInfo, ShareOptions } from '../access/api.ts'
import { extendChain, openChain, signLink, type Chain } from '../access/chain.ts'
import { KEY_BYTES } from '../access/cipher.ts'
import { checkDuration } from '../access/grant.ts'
import { wrapKeyOf, wrapSeedOf } from '../access/identity.ts'
import type { PastedForm } from '../access/pasted.ts'
import { keyFromSeed } from '../access/signatures.ts'
import { formatToken, parseToken, readHalfOf, TOKEN, VOLUME_TOKEN } from '../access/space-token.ts'
import { InvalidInputError, NotAuthorizedError, NotFoundError, TooLargeError } from '../errors.ts'
import { checkOptions } from '../options.ts'
import { fromHex, toHex } from '../ring/hash.ts'
import { Budget } from '../time/budget.ts'
import { KeyedQueue } from '../time/keyed-queue.ts'
import type { ListedGrant } from './grant-book.ts'
import type { Keychain, OpenSpace } from './keychain.ts'
import type { SpaceOwner } from './space-owner.ts'
import { randomnessOf } from './space.ts'

/** Revoking one takes a write for each of the others, and a list of them all is held in memory. */
export const MAX_SHARES = 50_000
const MAX_NAME_BYTES = 128
const ID_DIGITS = 16
const LISTED_AT_ONCE = 32
const UNLISTED = 'unfinished/shares'
/** What the tokens of format 1, which are all one key, are listed as. */
const OLD_TOKENS = 'first release'

/** A token that has been given out, and is yet to be listed in its space. */
interface Unlisted {
  /** The owner's token of the space. */
  space: string
  /** The grant's chain, as hex. The token itself is kept nowhere, so a thief finds none. */
  chain: string
  name: string
}

/** `share` returns at once, so its grants are listed afterwards. They are saved until then, and tried again if that fails. */
export class UnlistedShares {
  private readonly waiting = new Set<Unlisted>()
  private readonly queue = new KeyedQueue()
  private loaded = false
  private saved = 0

  constructor(private readonly keychain: Keychain) {}

  get busy(): boolean {
    return this.waiting.size > 0
  }

  add(share: Unlisted): void {
    const { host } = this.keychain
    const idle = this.waiting.size === 0
    this.waiting.add(share)
    if (idle) this.flush().catch(() => host.wakeUpkeep())
  }

  /** Resolves once every token that has been made so far is listed. */
  flush(): Promise<void> {
    return this.queue.run('', async () => {
      await this.load()
      while (this.waiting.size > 0) {
        await this.save()
        const slots = new Budget(LISTED_AT_ONCE)
        const outcomes = await Promise.allSettled(
          [...this.waiting].map((share) => slots.run(1, () => this.list(share))),
        )
        await this.save()
        for (const outcome of outcomes) if (outcome.status === 'rejected') throw outcome.reason
      }
    })
  }

  private async list(share: Unlisted): Promise<void> {
    const { keychain } = this
    const token = parseToken(keychain.host.ringId(), share.space)
    const chain = openChain(fromHex(share.chain))
    if (keychain.isOwn(token))
      await keychain.open(token).owner!.register(await keychain.describe(chain, { name: share.name }))
    if (chain.grant!.expiresAtMs < Infinity) keychain.host.wakeUpkeep(chain.grant!.expiresAtMs)
    this.waiting.delete(share)
  }

  private async load(): Promise<void> {
    if (this.loaded) return
    const bytes = await this.keychain.host.meta().getMeta(UNLISTED)
    const earlier = bytes === undefined || bytes.length === 0 ? [] : (JSON.parse(toString(bytes)) as Unlisted[])
    for (const share of earlier) this.waiting.add(share)
    this.saved = earlier.length
    this.loaded = true
  }

  /** A node whose own disk is full can still share. */
  private async save(): Promise<void> {
    const { host } = this.keychain
    if (this.saved + this.waiting.size === 0) return
    this.saved = this.waiting.size
    await host
      .meta()
      .setMeta(UNLISTED, fromString(JSON.stringify([...this.waiting])))
      .catch(host.onError)
  }
}

/** The calls on the tokens of one space. `refusal` says why it must not be shared, if it must not. */
export function sharingOf(
  keychain: Keychain,
  unlisted: UnlistedShares,
  space: OpenSpace,
  form: PastedForm,
  refusal?: Error,
): Shareable {
  const { keys, owner } = space
  const asOwner = (what: string): SpaceOwner => {
    if (owner !== undefined) return owner
    throw new NotAuthorizedError(`Only the owner can ${what}, and this node has a token.`)
  }

  return {
    share(options = {}) {
      checkOptions('share', options, { write: 'boolean', name: 'other', expiresInMs: 'other' })
      checkTerms(options)
      if (refusal !== undefined) throw refusal
      if (owner !== undefined) return newToken(keychain, unlisted, space, form, options)
      if (options.name !== undefined || options.expiresInMs !== undefined) asOwner('make a token with a name or an end')
      // A holder can only pass its own token on, which is then revoked for both at once.
      if (options.write === true) keys.signer()
      return formatToken(options.write === true ? keys.token! : readHalfOf(keys.token!), form)
    },

    async shares(options = {}) {
      checkOptions('shares', options)
      asOwner('list the tokens')
      await unlisted.flush()
      return (await listShares(keychain, space, options.signal)).map(({ info }) => info)
    },

    async unshare(target, options = {}) {
      checkOptions('unshare', options)
      asOwner('revoke a token')
      // With hosts away this can fail, and a token can be revoked all the same.
      await unlisted.flush().catch(keychain.host.onError)
      const { key, info } = await findShare(keychain, space, target, options.signal)
      const oldTokensLived = keys.old && !space.guard.status.revoked.has(keys.id)
      const { obstacle } = await owner!.settle([{ key, write: info.write }])
      if (obstacle !== undefined) keychain.host.wakeUpkeep()
      if (keys.cipher !== undefined || info.write) await owner!.outlastLeases()
      return {
        ...info,
        state: 'revoked',
        endedOldTokens: oldTokensLived && space.guard.status.revoked.has(keys.id),
        unfinished: obstacle?.message,
      }
    },
  }
}

function checkTerms({ name = '', expiresInMs }: ShareOptions): void {
  if (expiresInMs !== undefined) checkDuration("A token's lifetime", expiresInMs)
  if (typeof name !== 'string' || fromString(name).length > MAX_NAME_BYTES || /\p{Cc}/u.test(name))
    throw new InvalidInputError(`A token's name is one line of up to ${MAX_NAME_BYTES} bytes.`)
}

function newToken(
  keychain: Keychain,
  unlisted: UnlistedShares,
  space: OpenSpace,
  form: PastedForm,
  options: ShareOptions,
): string {
  const { write = false, name = '', expiresInMs } = options
  const { host } = keychain
  const { keys, guard, owner } = space
  const signer = keys.signer()
  const closure = guard.status.closureOf(signer.chain)
  if (closure !== undefined) throw new NotAuthorizedError(closure.reason)
  guard.checkNotRemoved()
  if (owner!.grantCount >= MAX_SHARES)
    throw new TooLargeError(`A space may have ${MAX_SHARES} tokens in force. Revoke some, or give one token to many.`)

  if (expiresInMs !== undefined && keys.old && keys.cipher !== undefined && !guard.status.revoked.has(keys.id)) {
    throw new InvalidInputError(
      `When a token ends, so do all that the first release made for this space, as they have the same key. Give their holders new ones, and revoke "${OLD_TOKENS}". Then tokens can expire.`,
    )
  }

  const seed = randomnessOf(host)(KEY_BYTES)
  const wrapKey = wrapKeyOf(wrapSeedOf(seed))
  const atMs = Math.floor(host.wallMs())
  const terms = {
    atMs,
    expiresAtMs: expiresInMs === undefined ? 0 : Math.ceil(atMs + expiresInMs),
    space: keys.publicKey,
  }
  const link = write
    ? signLink(signer.key, 'write', { ...terms, key: keyFromSeed(seed).publicKey.raw, wrapKey })
    : signLink(signer.key, 'read', { ...terms, key: wrapKey })
  const chain = extendChain(signer.chain, link)
  unlisted.add({ space: formatToken(keys.token!), chain: toHex(chain.bytes), name: name.trim().normalize() })
  owner!.grantCount++
  const token = { ...keys.token!, chain, seed, epochKeys: guard.epochKeys?.newest(guard.status) ?? [] }
  return formatToken(write ? token : readHalfOf(token), form)
}

/** A token that can be revoked. */
export interface Share {
  key: string
  info: ShareInfo
  /** The tokens of format 1 have none. */
  chain?: Chain
}

export async function listShares(
  keychain: Keychain,
  space: OpenSpace,
  signal: AbortSignal | undefined,
): Promise<Share[]> {
  await keychain.host.serve(signal, () => keychain.host.exchange().follow(space.guard.topics))
  const shares: Share[] = space.keys.old ? [oldTokensOf(space)] : []
  for (const grant of await space.grants.list({ signal })) shares.push(await shareOf(keychain, space, grant))
  return shares
}

async function shareOf(keychain: Keychain, space: OpenSpace, grant: ListedGrant): Promise<Share> {
  const { name = '' } = await keychain.labelOf(grant)
  return shareWith(keychain, space, grant.chain, name)
}

function shareWith({ host }: Keychain, { guard }: OpenSpace, chain: Chain, name: string): Share {
  const { key, linkId, write, atMs, expiresAtMs } = chain.grant!
  const ended = guard.status.closureOf(chain) === undefined ? 'valid' : 'revoked'
  const state = expiresAtMs <= host.wallMs() ? 'expired' : ended
  const end = expiresAtMs === Infinity ? {} : { expiresAtMs }
  return {
    key,
    chain,
    info: { id: linkId.slice(0, ID_DIGITS), name, write, state, createdAtMs: atMs, ...end, device: chain.device!.key },
  }
}

function oldTokensOf({ keys, guard }: OpenSpace): Share {
  const state = guard.status.revoked.has(keys.id) ? 'revoked' : 'valid'
  return {
    key: keys.id,
    info: { id: keys.id.slice(0, ID_DIGITS), name: OLD_TOKENS, write: true, state, createdAtMs: 0 },
  }
}

async function findShare(
  keychain: Keychain,
  space: OpenSpace,
  target: string,
  signal: AbortSignal | undefined,
): Promise<Share> {
  const form = [TOKEN, VOLUME_TOKEN].find((each) => each.matches(target))
  if (form !== undefined) {
    const { publicKey, chain } = parseToken(keychain.host.ringId(), target, form)
    if (toHex(publicKey) !== space.keys.id) throw new InvalidInputError('That token is for another space or volume.')
    if (chain?.grant === undefined) return oldTokensOf(space)
    // The token itself is enough, even if its record is out of reach.
    const listed = await space.grants.read(chain.grant.key).catch(() => undefined)
    return listed === undefined ? shareWith(keychain, space, chain, '') : shareOf(keychain, space, listed)
  }

  const text = typeof target === 'string' ? target.trim().normalize().toLowerCase() : ''
  if (text === '')
    throw new InvalidInputError('Give the token itself, its name, or at least the first 4 digits of its id.')
  const matches = (await listShares(keychain, space, signal)).filter(
    ({ info: { id, name } }) => name.toLowerCase() === text || (text.length >= 4 && id.startsWith(text)),
  )
  // A name that has been given again means the token that still works.
  const valid = matches.filter(({ info }) => info.state === 'valid')
  const [only, other] = valid.length > 0 ? valid : matches.slice(-1)
  const quoted = JSON.stringify(target.trim().slice(0, MAX_NAME_BYTES))
  if (only === undefined) throw new NotFoundError(`No token has the name or id ${quoted}. "shares" lists them.`)
  if (other === undefined) return only
  const ids = valid.slice(0, 10).map(({ info }) => info.id)
  throw new InvalidInputError(`${valid.length} tokens answer to ${quoted}: ${ids.join(', ')}. Give the id of one.`)
}
