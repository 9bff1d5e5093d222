// A node learns a space's key epochs, and who is shut out, from the ring, and a client forgets both when it stops. A
// replica has to do without the ring, so it saves them.

import type { Identity } from '../access/identity.ts'
import { epochIdOf } from '../access/space-cipher.ts'
import { SpaceKeys, type KeyGuard } from '../access/space-keys.ts'
import { formatToken } from '../access/space-token.ts'
import { codeOf, InvalidInputError, NotAuthorizedError, NotFoundError } from '../errors.ts'
import { toHex } from '../ring/hash.ts'
import type { OpenSpace } from '../spaces/keychain.ts'
import { SavedAccess } from './pb/local.ts'
import type { Replica } from './replica.ts'

/** The keys with which one token reads and writes a replica. */
export class LocalKeys implements KeyGuard {
  readonly keys: SpaceKeys
  readonly row: string
  private readonly token: string
  /** How many of the ring's keys this process has saved, and which of them it has saved to seal under. */
  private saved = { count: 0, sealing: '' }

  constructor(
    private readonly replica: Replica,
    private readonly ring: OpenSpace,
    identity: () => Identity,
  ) {
    this.token = formatToken(ring.keys.token!)
    this.row = replica.accessRow(ring.keys)
    this.keys = Object.assign(new SpaceKeys(ring.keys.token!, identity), { guard: this })
  }

  /** Reads what is saved, which another tab may have changed, and takes up its keys. */
  async load(): Promise<SavedAccess | undefined> {
    const bytes = await this.replica.store.get(this.row)
    const saved = bytes && SavedAccess.decode(bytes)
    const { cipher } = this.keys
    if (saved === undefined || cipher === undefined) return saved
    if (saved.keys.length !== cipher.allKeys.length) for (const key of saved.keys) cipher.learn(key)
    if (saved.sealingKey !== undefined) cipher.sealUnder(cipher.learn(saved.sealingKey))
    return saved
  }

  /** Why the ring takes no more writes, as far as this device has heard. */
  async refusal(): Promise<Error | undefined> {
    const saved = await this.load()
    if (saved === undefined) return replicaRemoved()
    if (saved.refusal === undefined) return undefined
    const error = new (saved.removed ? NotFoundError : NotAuthorizedError)(saved.refusal)
    return saved.code === undefined ? error : Object.assign(error, { code: saved.code })
  }

  async create(): Promise<void> {
    const { store } = this.replica
    await store.locks.exclusive(this.row, async () => {
      if (!(await store.has(this.row))) await store.put(this.row, SavedAccess.encode({ token: this.token }))
    })
  }

  markFilled(): Promise<void> {
    return this.save(() => ({ filled: true }))
  }

  async saveRefusal(error: Error | undefined): Promise<void> {
    if ((await this.load())?.refusal === error?.message) return
    await this.save(() => ({ refusal: error?.message, removed: error instanceof NotFoundError, code: codeOf(error) }))
  }

  /** Fetches and saves whatever keys it takes to open these. Call it before they go into the replica. */
  async keepKeysFor(ciphertexts: (Uint8Array | undefined)[]): Promise<void> {
    const { keys } = this.ring
    await keys.prepareToOpen(ciphertexts)
    const all = keys.cipher?.allKeys ?? []
    if (all.length === this.saved.count) return
    await this.save((saved) => ({
      keys: [...new Map([...saved.keys, ...all].map((key) => [toHex(key), key])).values()],
    }))
    this.saved.count = all.length
  }

  /** Has later writes sealed under the newest epoch, which saves sealing them again when they are sent. */
  async followEpoch(): Promise<void> {
    const { keys, guard } = this.ring
    if (keys.cipher === undefined) return
    if (!guard.chooseEpoch()) await guard.learnKeys()
    await this.keepKeysFor([])
    if (!guard.chooseEpoch()) return
    const { sealingKey } = keys.cipher
    if (epochIdOf(sealingKey) !== this.saved.sealing) await this.save(() => ({ sealingKey }))
    this.saved.sealing = epochIdOf(sealingKey)
  }

  /** What a device has been given it can read, whatever has been revoked since. */
  async checkAccess(): Promise<void> {}

  async prepareToSeal(): Promise<void> {
    const refusal = await this.refusal()
    if (refusal !== undefined) throw refusal
  }

  async learnKeys(): Promise<void> {
    await this.load()
  }

  /** Nothing enters the replica ahead of its key. */
  checkNotAwaited(): void {}

  /** Only a space of format 1 can be claimed, and none of those is local. */
  isClaimed(): boolean {
    return false
  }

  shutOuts(): string {
    return this.ring.guard.shutOuts()
  }

  private save(change: (saved: SavedAccess) => Partial<SavedAccess>): Promise<void> {
    const { store } = this.replica
    return store.locks.exclusive(this.row, async () => {
      const saved = await this.load()
      if (saved === undefined) throw replicaRemoved()
      await store.put(this.row, SavedAccess.encode({ ...saved, ...change(saved) }), { frees: true })
      await this.load()
      store.announce(this.row)
    })
  }
}

export function replicaRemoved(): InvalidInputError {
  return new InvalidInputError('This replica has been removed from the device. Open the space or volume again.')
}
