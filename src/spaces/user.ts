// What a node keeps of who it is: its device, and its user's recovery secret until that has been saved elsewhere.

import { equals } from 'uint8arrays/equals'
import { KEY_BYTES } from '../access/cipher.ts'
import { Identity, UserKeys } from '../access/identity.ts'
import { SavedDevice } from '../access/pb/authority.ts'
import { InvalidInputError } from '../errors.ts'
import { toHex } from '../ring/hash.ts'
import type { Engine, MetaStore } from '../storage/engine.ts'
import { KeyedQueue } from '../time/keyed-queue.ts'

const SECRET = 'secret'
/** Most are of epochs that a newer one follows, and can be reached from that. */
const OLDER_HOME_KEYS = 64

/**
 * Where the device and the secret are saved. If several nodes share the store, two could make them at once. Such a store
 * has `claimMeta`, which sets a value only if there is none, and returns the value that is then stored.
 */
export type SecretStore = MetaStore &
  Pick<Engine, 'shredMeta'> & { claimMeta?(name: string, value: Uint8Array): Promise<Uint8Array> }

export interface UserParts {
  store: () => SecretStore
  ringId: Uint8Array
  randomBytes: (length: number) => Uint8Array
  wallMs: () => number
}

async function claim(store: SecretStore, name: string, value: Uint8Array): Promise<Uint8Array> {
  const saved = await (store.claimMeta?.(name, value) ?? store.getMeta(name))
  if (saved === undefined) await store.setMeta(name, value)
  return saved ?? value
}

/** A user's key differs from ring to ring, and a data folder can leave one ring and join another. */
function deviceName({ ringId }: UserParts): string {
  return `device ${toHex(ringId.subarray(0, 8))}`
}

/** This node's user, as this device knows it. */
export class User {
  identity: Identity
  private readonly queue = new KeyedQueue()

  private constructor(
    private readonly parts: UserParts,
    public device: SavedDevice,
    /** The secret that this run of the node was given. */
    private given: UserKeys | undefined,
    /** It is not this node's user yet, and saves nothing. */
    private readonly onTrial = false,
  ) {
    this.identity = new Identity(device)
  }

  /** Loads the device, or makes one. A node that is given no secret, and has none, makes a user too. */
  static async open(parts: UserParts, secret: Uint8Array | undefined): Promise<User> {
    const { ringId, randomBytes, wallMs } = parts
    const store = parts.store()
    const given = secret && new UserKeys(secret, ringId)
    let saved = await store.getMeta(deviceName(parts))
    if (saved === undefined) {
      const fresh = randomBytes(KEY_BYTES)
      const kept = await claim(store, SECRET, secret ?? fresh)
      const device = new UserKeys(kept, ringId).certify(randomBytes(KEY_BYTES), wallMs(), equals(kept, fresh))
      saved = await claim(store, deviceName(parts), SavedDevice.encode(device))
    }
    const user = new User(parts, SavedDevice.decode(saved), undefined)
    if (given === undefined) return user
    if (given.chain.user !== user.identity.user) {
      if (user.device.inUse) {
        throw new InvalidInputError(
          'This node has saved another recovery secret. Use another data folder or profile, or call spaces.recover.',
        )
      }
      await user.become(user.trial(given, (await user.keys())?.handOverTo(given)))
    }
    await user.update({ inUse: true, secretShown: true, secretSaved: true })
    user.given = given
    return user
  }

  /** The recovery secret, if this device has it. */
  async keys(): Promise<UserKeys | undefined> {
    return this.given ?? this.storedKeys()
  }

  async storedKeys(): Promise<UserKeys | undefined> {
    const secret = this.onTrial ? undefined : await this.parts.store().getMeta(SECRET)
    const keys = secret && new UserKeys(secret, this.parts.ringId)
    return keys?.chain.user === this.identity.user ? keys : undefined
  }

  /** Another tab of the same profile may have changed the device. */
  reload(): Promise<void> {
    return this.update({})
  }

  update(fields: Partial<SavedDevice>): Promise<void> {
    return this.change(() => fields)
  }

  /** Another tab may have saved the key of an epoch that it began at the same time, so these go beside what is there. */
  addHomeKeys(keys: Uint8Array[]): Promise<void> {
    return this.change(({ homeKeys: [first, ...later] }) => {
      const others = later.filter((saved) => !keys.some((key) => equals(key, saved)))
      return { homeKeys: [first!, ...others.slice(-OLDER_HOME_KEYS), ...keys] }
    })
  }

  private change(fieldsOf: (device: SavedDevice) => Partial<SavedDevice>): Promise<void> {
    const { identity } = this
    return this.queue.run('', async () => {
      const saved = this.onTrial ? undefined : await this.parts.store().getMeta(deviceName(this.parts))
      if (saved !== undefined) this.adopt(SavedDevice.decode(saved))
      const fields = fieldsOf(this.device)
      // The fields were meant for the user that this node had when the call was made.
      const changed = Object.entries(fields).some(([name, value]) => this.device[name as keyof SavedDevice] !== value)
      if (changed && identity === this.identity) await this.save({ ...this.device, ...fields })
    })
  }

  /** This same device under another secret, to use before the node commits itself to that. `atMs` is its seniority. */
  trial(keys: UserKeys, formerUser: Uint8Array | undefined, atMs = this.parts.wallMs()): User {
    const device = keys.certify(this.device.seed, atMs, false)
    const formerUsers = formerUser === undefined ? [] : [formerUser]
    return new User(this.parts, { ...device, formerUsers, secretShown: true, secretSaved: true }, keys, true)
  }

  /** Makes the user of a trial this node's. Its secret is kept until `eraseSecret`. */
  become(trial: User): Promise<void> {
    return this.queue.run('', async () => {
      await this.save(trial.device)
      await this.parts.store().setMeta(SECRET, trial.given!.secret)
      this.given = undefined
    })
  }

  /** Keeps this user's secret until `eraseSecret`. */
  keepSecret({ secret }: UserKeys): Promise<void> {
    return this.parts.store().setMeta(SECRET, secret)
  }

  async eraseSecret(): Promise<void> {
    if ((await this.storedKeys()) !== undefined) await this.parts.store().shredMeta(SECRET)
  }

  private async save(device: SavedDevice): Promise<void> {
    if (!this.onTrial) await this.parts.store().setMeta(deviceName(this.parts), SavedDevice.encode(device))
    this.adopt(device)
  }

  private adopt(device: SavedDevice): void {
    if (!equals(device.chain, this.device.chain)) this.identity = new Identity(device)
    this.device = device
  }
}
