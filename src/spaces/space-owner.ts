// What an owner's device does so that a revocation or an expulsion takes effect in one space. Each step can be seen to
// be missing from the access log and the space's grants, so any of the owner's devices can finish what another began.

import { KEY_BYTES } from '../access/cipher.ts'
import { SEALING_LEASE_MS } from '../access/log/limits.ts'
import { digestOfShutOuts } from '../access/log/space-status.ts'
import { byDate, type Statement } from '../access/log/statement.ts'
import type { Epoch } from '../access/pb/authority.ts'
import { epochIdOf } from '../access/space-cipher.ts'
import type { SpaceKeys } from '../access/space-keys.ts'
import { NotAuthorizedError, RingstoreError, UnavailableError } from '../errors.ts'
import type { LogExchange } from '../membership/log-exchange.ts'
import { endorseAll } from '../records/endorse.ts'
import type { WithStore } from '../records/store.ts'
import { fromHex, toHex } from '../ring/hash.ts'
import { sleep } from '../time/bell.ts'
import { Budget } from '../time/budget.ts'
import { KeyedQueue } from '../time/keyed-queue.ts'
import type { GrantBook, ListedGrant } from './grant-book.ts'
import type { SpaceGuard } from './space-guard.ts'
import { randomnessOf, type SpaceHost } from './space.ts'

const GRANTS_AT_ONCE = 32
/** More than a user has devices at work at once. A thief may have filled a grant's record with others. */
const MAX_UNKNOWN_WRAPS = 32
/** So that a statement stays well within its limit. */
const KEYS_IN_STATEMENT = 16_384

/** An epoch names so many of the latest expulsions and revoked grants, the grants by so much of their keys. */
const NAMED_IN_EPOCH = { count: 32, digits: 16 }

export interface OwnedSpace {
  keys: SpaceKeys
  guard: SpaceGuard
  grants: GrantBook
  withStore: WithStore
}

/** A grant to revoke, or the key of an old space. */
export interface Revoked {
  key: string
  /** It could write, so what it has written has to be endorsed before it is cut off. */
  write: boolean
}

/** How a space stands after `settle`. */
export interface Settled {
  grants: ListedGrant[]
  /** Why some of the work is left for later, if any is. Those who are shut out can read nothing new all the same. */
  obstacle: Error | undefined
}

export class SpaceOwner {
  /** How many grants were in force when they were last listed. */
  grantCount = 0
  private readonly queue = new KeyedQueue()

  constructor(
    private readonly host: SpaceHost,
    private readonly space: OwnedSpace,
    /** The list of spaces of format 1, from which rows are only ever removed. It has no grants and needs no epochs. */
    private readonly isOldList: boolean,
  ) {}

  private get exchange(): LogExchange {
    return this.host.exchange()
  }

  /** Publishes this user's claim of an old space, unless it stands already. */
  async claim(): Promise<void> {
    const { keys, guard } = this.space
    if (!keys.old || this.isOldList) return
    if (!guard.isClaimed()) await this.exchange.follow(guard.topics)
    if (!guard.isClaimed()) await this.exchange.publish([await this.exchange.sign(keys.signer(), { succession: true })])
    if (guard.status.restsOnOldToken(keys.chain))
      throw new NotAuthorizedError(
        'Someone who has a write token from the first release has claimed this space as theirs.',
      )
  }

  isInForce({ chain }: ListedGrant): boolean {
    const { status } = this.space.guard
    const expired = (chain.grant?.expiresAtMs ?? Infinity) <= this.host.wallMs()
    return !expired && !status.restsOnOldToken(chain) && status.closureOf(chain) === undefined
  }

  /** Lists a new grant, with the newest keys. */
  async register(grant: ListedGrant, w?: number): Promise<void> {
    const { guard, grants } = this.space
    await this.claim()
    const stored = await grants.write(await this.withWraps(grant, this.newestKeys()), w)
    // Another device may have begun an epoch, and listed the grants before this one was there.
    if (guard.epochKeys === undefined) return
    await this.exchange.follow(guard.topics)
    await guard.epochKeys.learn(guard.status)
    await this.giveKeys([stored], this.newestKeys(), (error) => {
      throw error
    })
  }

  /** Begins an epoch, if this device has none that it may seal under. It is for a writer, which has to get on. */
  async rotate(): Promise<void> {
    await this.queue.run('epoch', () => this.renewKeys([]))
    this.host.wakeUpkeep()
  }

  /** Revokes these, and any grant that has expired, and then does all that is outstanding in the space. */
  async settle(revoke: Revoked[] = []): Promise<Settled> {
    const { guard } = this.space
    await this.claim()
    const { grants, obstacle } = await this.queue.run('epoch', () => this.renewKeys(revoke))
    const hindrance = await this.queue.run('cutoff', () => this.cutOff()).then(() => undefined, asObstacle)
    await guard.checkAccess()
    return { grants, obstacle: obstacle ?? hindrance }
  }

  /** Tells the user's other devices whether the space may be written. */
  async markRemoved(removed: boolean): Promise<void> {
    const { keys, guard } = this.space
    await this.exchange.follow(guard.topics)
    const { isRemoved, removals } = guard.status
    if (isRemoved !== removed)
      await this.exchange.publish([await this.exchange.sign(keys.signer(), { removal: removals + 1 })])
  }

  /** Waits until no node can still be sealing or reading by what it had heard before now. */
  outlastLeases(): Promise<void> {
    return this.host.serve(undefined, ({ clock, stopping }) => sleep(clock, SEALING_LEASE_MS, stopping))
  }

  private async renewKeys(revoke: Revoked[]): Promise<Settled> {
    const { keys, guard } = this.space
    const epochKeys = this.isOldList ? undefined : guard.epochKeys
    let obstacle: Error | undefined
    const onObstacle = (error: unknown): void => void (obstacle ??= asObstacle(error))
    const list = (): Promise<ListedGrant[]> =>
      this.isOldList ? Promise.resolve([]) : this.space.grants.list({ onIncomplete: onObstacle })

    await this.exchange.follow(guard.topics)
    await guard.checkAccess()
    await epochKeys?.learn(guard.status).catch(onObstacle)
    let grants = await list()
    const revoked = this.toRevoke(revoke, grants)
    const revokedKeys = new Set(revoked.map(({ key }) => key))
    const statements = [
      ...(await this.signKeys('revocation', [...revokedKeys])),
      // What cannot write has nothing to be endorsed.
      ...(await this.signKeys(
        'cutoff',
        revoked.flatMap(({ key, write }) => (write ? [] : key)),
      )),
    ]

    let newKey: Uint8Array | undefined
    const hasStrayKeys = (): boolean => this.newestKeys().length < epochKeys!.toFollow(guard.status).length
    if (epochKeys !== undefined && (revoked.length > 0 || !guard.chooseEpoch() || hasStrayKeys())) {
      // The others get the key before the epoch is published, so that they never have to wait for it.
      const { status } = guard
      newKey = randomnessOf(this.host)(KEY_BYTES)
      const excludes = fromHex(digestOfShutOuts([...status.shutOuts(keys.chain.users[0]), ...revokedKeys]))
      const epoch = { ...(await epochKeys.describe(newKey, status)), excludes, ...this.namesFor(revokedKeys) }
      const staying = grants.filter(({ grantee }) => !revokedKeys.has(grantee.key))
      await this.giveKeys(staying, [...this.newestKeys(), newKey], onObstacle)
      await epochKeys.adopt(newKey)
      statements.push(await this.exchange.sign(keys.signer(), { epoch }))
    }
    if (statements.length > 0) await this.exchange.publish(statements)
    // Another device may have listed a grant meanwhile.
    if (newKey !== undefined) grants = await list()
    await this.giveKeys(grants, this.newestKeys(), onObstacle)
    this.grantCount = grants.filter((grant) => this.isInForce(grant)).length
    return { grants, obstacle }
  }

  /** What a new epoch says of those whom it excludes, for a device that gets it before the other news. */
  private namesFor(revoking: Set<string>): Pick<Epoch, 'revoked' | 'expulsions'> {
    const { keys, guard } = this.space
    const { status } = guard
    const { count, digits } = NAMED_IN_EPOCH
    const grants = [...[...status.revoked].slice(-count), ...revoking].slice(-KEYS_IN_STATEMENT)
    const expulsions = status.shutOuts(keys.chain.users[0]).filter((id) => !status.revoked.has(id))
    const latest = expulsions
      .map((id) => this.exchange.log.get(id)!)
      .sort(byDate)
      .slice(-count)
    return {
      revoked: grants.map((key) => fromHex(key.slice(0, digits))),
      expulsions: latest.map(({ id }) => fromHex(id)),
    }
  }

  /**
   * All the tokens of format 1 are one key, which the owner's devices have too. Later tokens have the read key that
   * those have. So the first expulsion has to end them all, and in a private space so has the first revocation.
   */
  private toRevoke(asked: Revoked[], grants: ListedGrant[]): Revoked[] {
    const { keys, guard } = this.space
    const { status } = guard
    // A revoked member could pass on an epoch and hold back its revocation, so that this device gives it the key.
    const named = new Set(status.trustedEpochs().flatMap((epoch) => epoch.revoked.map(toHex)))
    const ended = grants
      .flatMap(({ chain }) => chain.grant ?? [])
      .filter(
        ({ key, expiresAtMs }) => expiresAtMs <= this.host.wallMs() || named.has(key.slice(0, NAMED_IN_EPOCH.digits)),
      )
    const revoked: Revoked[] = [...asked, ...ended]
    const expulsions = status.shutOuts(keys.chain.users[0]).length - status.revoked.size
    const revocations = keys.cipher === undefined ? 0 : revoked.length + status.revoked.size
    if (keys.old && !this.isOldList && expulsions + revocations > 0) revoked.push({ key: keys.id, write: true })
    return revoked.filter(({ key }) => !status.revoked.has(key))
  }

  /**
   * The newest keys that may be given to all who are in force. An epoch that excludes others than those shut out here
   * may have come ahead of its revocation, so its key is passed on only inside a new epoch, which retires it.
   */
  private newestKeys(): Uint8Array[] {
    const { guard } = this.space
    const { status } = guard
    const fitting = status.epochs.flatMap(({ body }) =>
      toHex(body.epoch!.excludes) === guard.shutOuts() ? toHex(body.epoch!.id) : [],
    )
    return guard.epochKeys?.newest(status).filter((key) => fitting.includes(epochIdOf(key))) ?? []
  }

  /** Wraps the keys for each grant that is in force and lacks any of them. */
  private async giveKeys(grants: ListedGrant[], keys: Uint8Array[], onError: (error: unknown) => void): Promise<void> {
    const ids = keys.map(epochIdOf)
    const slots = new Budget(GRANTS_AT_ONCE)
    const lacking = grants.filter((grant) => ids.some((id) => !grant.wraps.has(id)) && this.isInForce(grant))
    await Promise.all(
      lacking.map((grant) =>
        slots.run(1, async () => this.space.grants.write(await this.withWraps(grant, keys))).catch(onError),
      ),
    )
  }

  /**
   * A wrap whose key this device lacks stays. It is from a device that began an epoch at the same time, and may be all
   * that is left of that key.
   */
  private async withWraps(grant: ListedGrant, keys: Uint8Array[]): Promise<ListedGrant> {
    const unknown = [...grant.wraps].filter(([id]) => this.space.keys.cipher?.keyOf(id) === undefined)
    const wraps = new Map(unknown.slice(-MAX_UNKNOWN_WRAPS))
    for (const key of keys) {
      const id = epochIdOf(key)
      wraps.set(id, grant.wraps.get(id) ?? (await this.space.guard.epochKeys!.wrap(grant.grantee.wrapKey, key)))
    }
    return { ...grant, wraps }
  }

  /** Endorses what those who are shut out have written, and then has everyone ignore anything else by them. */
  private async cutOff(): Promise<void> {
    const { keys, guard, withStore } = this.space
    const { status } = guard
    const [root] = keys.chain.users
    const open = new Set(status.shutOuts(root).filter((id) => !status.cutOffs.has(id)))
    if (open.size === 0) return

    // A host that has not heard could take one more write after it has been listed, and that would then be lost.
    const closes = ({ kind, body }: Statement): boolean =>
      kind === 'revocation'
        ? body.revocation!.keys.some((key) => open.has(toHex(key)))
        : kind === 'expulsion' || kind === 'succession'
    const unheard = await this.exchange.publish(this.exchange.log.select(guard.topics).filter(closes))
    await withStore(undefined, async (store) => {
      if (!store.dhash.areTooFewToWrite(unheard))
        throw new UnavailableError('Some hosts are out of reach, and have yet to hear who has been shut out.')
      await endorseAll(store, status)
    })
    const revocations = await this.signKeys('revocation', this.revokedOnlyByExpelled())
    await this.exchange.publish([...revocations, ...(await this.signKeys('cutoff', [...open]))])
  }

  /** An expelled device's revocations end when it is cut off, so those that it has made by now are signed again. */
  private revokedOnlyByExpelled(): string[] {
    const { log } = this.exchange
    const { id } = this.space.keys
    const keys = new Set(log.space(id).revoked)
    for (const statement of log.about(id)) {
      if (log.expulsionOf(statement.signer) !== undefined || !log.stands(statement)) continue
      for (const key of statement.body.revocation?.keys ?? []) keys.delete(toHex(key))
    }
    return [...keys]
  }

  private async signKeys(kind: 'revocation' | 'cutoff', keys: string[]): Promise<Statement[]> {
    const statements: Statement[] = []
    for (let from = 0; from < keys.length; from += KEYS_IN_STATEMENT) {
      const some = keys.slice(from, from + KEYS_IN_STATEMENT).map(fromHex)
      statements.push(await this.exchange.sign(this.space.keys.signer(), { [kind]: { keys: some } }))
    }
    return statements
  }
}

export function asObstacle(error: unknown): Error {
  if (error instanceof RingstoreError) return error
  throw error
}
