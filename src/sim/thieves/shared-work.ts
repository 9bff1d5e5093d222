import { toString } from 'uint8arrays/to-string'
import type { SpaceKeys } from '../../access/space-keys.ts'
import { UnavailableError } from '../../errors.ts'
import type { Records } from '../../records/api.ts'
import { Author } from '../../records/author.ts'
import { AREAS, openRecord, recordKey } from '../../records/kind.ts'
import type { OpenedVersion } from '../../records/versions.ts'
import { toHex } from '../../ring/hash.ts'
import type { Id } from '../../ring/id.ts'
import { unlessForeign } from '../../spaces/epoch-keys.ts'
import type { Machine } from '../machine.ts'
import { Model, type Answer } from '../stack/model.ts'
import type { SharedSpace, User } from '../stack/user.ts'
import { someKey, type Workload, type WorkloadContext } from '../stack/workload.ts'

export const SHARED = 'shared'
const KEYS = 10
const TEXT = { codec: 'text' } as const

/**
 * The owner and two other people read and write the records of one private space, each of the two by a token of its own.
 * The model checks every answer. It also keeps the ciphertexts, to see which of them a thief can open.
 */
export class SharedWork implements Workload {
  readonly model: Model
  space!: SharedSpace
  readonly tokens = new Map<Machine, string>()
  /** By each value, the machines whose shutting out its writer had heard of when it began. */
  private readonly secretFrom = new Map<string, Machine[]>()
  private readonly sealed = new Map<string, { id: Id; version: OpenedVersion }>()
  private readonly ids = new Map<string, Id>()

  constructor(
    private readonly context: WorkloadContext,
    private readonly holders: Machine[],
    private readonly heardOf: (user: User) => Machine[],
  ) {
    const { world, facts } = context
    const lastLossAt = (key: string): number => facts.lastLossAt([recordKey(this.ids.get(key)!)])
    this.model = new Model(world, facts, SHARED, { lastLossAt })
  }

  async prepare(user: User): Promise<void> {
    this.space = await user.createSpace(SHARED, { public: false })
    const space = await user.spaces.open(SHARED)
    for (const holder of this.holders) this.tokens.set(holder, space.share({ write: true, name: holder.host }))
    await space.shares()
    const author = authorWith(user.spaces.openVolume(this.space.ownersToken).keys)
    for (let index = 0; index < KEYS; index++) this.ids.set(`k${index}`, author.address(AREAS.user, `k${index}`).id)
    // Each party has values of its own here before anyone is shut out.
    const writers = this.machines().map((machine) => this.context.userPool.longRunningUser(machine))
    await Promise.all([...this.ids.keys()].map((key, index) => this.write(writers[index % writers.length]!, key)))
  }

  /** Those who will be shut out count twice, so that their writes race with that. */
  machines(): Machine[] {
    const { machines } = this.context.world
    const suspects = machines.filter(({ loyalty }) => loyalty === 'doomed')
    return [...suspects, ...machines.filter(({ loyalty }) => loyalty !== 'rogue')]
  }

  async use(user: User): Promise<void> {
    const key = someKey(this.context.world, KEYS)
    await (this.context.world.timeline.random() < 0.6 ? this.read(user, key, 'current') : this.write(user, key))
  }

  /** Tests the promise that a token which has not been revoked goes on working, too. */
  async check(user: User): Promise<string[]> {
    const readers = [user]
    for (const holder of this.holders.filter(({ loyalty }) => loyalty === 'honest')) {
      readers.push(this.context.userPool.freshUser(holder))
      await Promise.all([...this.ids.keys()].map((key) => this.read(readers.at(-1)!, key, 'final')))
      await this.write(readers.at(-1)!, 'k0')
    }
    await Promise.all([...this.ids.keys()].map((key) => this.read(user, key, 'final')))
    return []
  }

  async clear(): Promise<void> {}

  /** Tests the promise that nothing which was written with the news of a thief opens with that thief's keys. */
  checkSecrecy(thief: Machine, keys: SpaceKeys): void {
    const author = authorWith(keys)
    const opened = [...this.sealed.values()].flatMap(({ id, version }) => {
      const value = unlessForeign(() => author.valueOf(id, version))
      return value === undefined ? [] : toString(value)
    })
    const leaked = opened.find((value) => this.secretFrom.get(value)?.includes(thief))
    const { world } = this.context
    if (leaked !== undefined)
      world.violate(`${thief.host} can read ${leaked}, whose writer had heard that it is shut out`)
    if (opened.length === 0) world.violate(`the keys that ${thief.host} is checked with open not even the first values`)
  }

  private async open(user: User): Promise<Records> {
    const token = this.tokens.get(user.machine)
    if (token === undefined) return (await user.space(this.space)).records
    return (await user.handle(SHARED, () => user.spaces.open(token))).records
  }

  private async read(user: User, key: string, claim: Answer['claim']): Promise<void> {
    const records = await this.open(user)
    const askedAt = this.context.world.timeline.now()
    const state = await records.get(key, TEXT)
    const stale = state?.stale === true
    if (stale && claim === 'final') throw new UnavailableError(`The answer for ${key} is stale.`)
    const values = new Map([[key, state?.versions.map(({ value }) => value) ?? []]])
    this.model.checkAnswer({ user, askedAt, claim: stale ? 'stale' : claim, values })
  }

  private async write(user: User, key: string): Promise<void> {
    const records = await this.open(user)
    const write = this.model.begin(user, { key, saw: [] })
    this.secretFrom.set(write.value!, this.heardOf(user))
    const merge = (values: string[]): string => {
      write.saw = values
      return write.value!
    }
    await this.model.recordOutcome([write], records.update(key, merge, TEXT)).finally(() => this.eavesdrop(key))
  }

  private async eavesdrop(key: string): Promise<void> {
    const id = this.ids.get(key)!
    for (const { drive } of this.context.world.machines) {
      const head = await drive.engine.head(recordKey(id))
      for (const version of head === undefined ? [] : openRecord(head.state).versions)
        if (version.value !== undefined) this.sealed.set(toHex(version.signature), { id, version })
    }
  }
}

function authorWith(keys: SpaceKeys): Author {
  return new Author(keys, (length) => new Uint8Array(length))
}
