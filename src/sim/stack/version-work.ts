import type { Receipt } from '../../blocks/api.ts'
import { OutcomeUnknownError, UnavailableError } from '../../errors.ts'
import { SECOND_MS } from '../../limits.ts'
import type { Volume } from '../../volumes/api.ts'
import type { ListedVersion } from '../../volumes/objects-api.ts'
import { Model, type Answer, type Write } from './model.ts'
import { CLOCK_ERROR_MS, KEEP_MS } from './periods.ts'
import type { User } from './user.ts'
import {
  bytesOf,
  contentOf,
  LARGE_BYTES,
  OPEN_MODES,
  someKey,
  someOpenMode,
  valueIn,
  type OpenMode,
  type Workload,
  type WorkloadContext,
} from './workload.ts'

const NAME = 'versions'
const KEYS = 6
const SMALL_BYTES = 900
/** A lifecycle rule expires the objects under this prefix after `EXPIRY_MS`, and their old versions as long after that. */
const EXPIRING = 'tmp-'
const EXPIRY_MS = 30 * SECOND_MS

/**
 * Puts, removes and expires the objects of a volume that keeps versions, and deletes versions for good. To the model each
 * version is a key of its own, with one value: no put or removal of its object may take it away, and once it has been
 * deleted nothing may bring it back.
 */
export class VersionWork implements Workload {
  readonly model: Model
  /** By value, each version's write and the key of its object. */
  private readonly written = new Map<string, { write: Write; objectKey: string; isDoomed: boolean }>()
  private token = ''

  constructor(private readonly context: WorkloadContext) {
    const { world, facts } = context
    this.model = new Model(world, facts, NAME, { lastLossAt: () => facts.lastLossAt() })
  }

  async prepare(user: User): Promise<void> {
    const volume = await user.volumes.create(NAME, { public: this.context.public, keepMs: KEEP_MS })
    this.token = volume.share({ write: true })
    // These become null versions.
    for (const key of ['k0', 'k1']) await this.put(user, 'strict', key)
    await volume.objects.setVersioning('enabled')
    const rule = { id: 'tmp', prefix: EXPIRING, expireAfterMs: EXPIRY_MS, expireOldAfterMs: EXPIRY_MS }
    await volume.objects.setLifecycle([rule])
  }

  async use(user: User): Promise<void> {
    const { world } = this.context
    const mode = someOpenMode(world)
    const key = (world.timeline.random() < 0.25 ? EXPIRING : '') + someKey(world, KEYS)
    const action = world.timeline.random()
    try {
      if (action < 0.15) await this.read(await this.list(user, mode), 2)
      else if (action < 0.6) await this.put(user, mode, key)
      else if (action < 0.7) await (await this.open(user, mode)).objects.remove([key])
      else if (action < 0.93) await this.removeVersion(user, key)
      else await (await this.open(user, 'strict')).objects.applyLifecycle()
    } catch (error) {
      // The model takes any write that has failed for one that may have been made.
      throw error instanceof OutcomeUnknownError ? new UnavailableError(error.message) : error
    }
  }

  writeOnce(user: User): Promise<void> {
    return this.put(user, 'strict', 'k0')
  }

  async check(user: User): Promise<string[]> {
    const isSwept = await this.sweep(user)
    const versions = await this.list(user, 'strict', isSwept ? 'final' : 'current')
    await this.read(versions, Infinity)
    const { objects } = await this.open(user, 'strict')
    for (const { key, type, versionId } of versions.filter(({ isLatest }) => isLatest)) {
      const current = (await objects.get(key))?.versionId
      if (current !== (type === 'object' ? versionId : undefined) && this.context.facts.destroyedAt.size === 0)
        this.context.world.violate(
          `the latest version of ${key} is the ${type} ${versionId}, and a read gives ${current}`,
        )
    }
    return versions.flatMap((version) => valueOf(version) ?? [])
  }

  async clear(user: User): Promise<void> {
    await user.handle('versions removal', () => user.volumes.remove(NAME))
  }

  /** Does twice what a real node does every few hours: once to expire objects, and once for their versions. */
  private async sweep(user: User): Promise<boolean> {
    const errors: unknown[] = []
    for (let round = 0; round < 2; round++) {
      await user.wait(EXPIRY_MS + 2 * CLOCK_ERROR_MS)
      await user.volumes.collectAll({}, (error) => errors.push(error))
    }
    // A fault that has destroyed data may have taken the rules, or most of the hosts that agree on transactions.
    if (this.context.facts.destroyedAt.size > 0) return false
    if (errors.length > 0) throw errors[0]
    return true
  }

  private open(user: User, mode: OpenMode): Promise<Volume> {
    const nameOrToken = mode === 'strict' ? NAME : this.token
    return user.handle(`${NAME} ${mode}`, () => user.volumes.open(nameOrToken, OPEN_MODES[mode].options))
  }

  private async put(user: User, mode: OpenMode, objectKey: string): Promise<void> {
    const { timeline } = this.context.world
    const volume = await this.open(user, mode)
    const ttlMs = objectKey.startsWith(EXPIRING) ? EXPIRY_MS : undefined
    const write = this.model.begin(user, { key: `version ${this.written.size} of ${objectKey}`, saw: [], ttlMs })
    const value = write.value!
    this.written.set(value, { write, objectKey, isDoomed: false })
    const content = contentOf(value, timeline.random() < 0.4 ? LARGE_BYTES : SMALL_BYTES)
    const [how, metadata] = [timeline.random(), { value }]
    const onlyIf = how < 0.2 && mode === 'strict' ? () => true : undefined
    const call =
      how < 0.7
        ? volume.objects.put(objectKey, content, { metadata, onlyIf })
        : volume.writeFile(objectKey, content, { metadata })
    await this.model.recordOutcome([write], call)
  }

  /** Half of the time it deletes the latest version, so that an older one has to become current. */
  private async removeVersion(user: User, key: string): Promise<void> {
    const { timeline } = this.context.world
    const own = (await this.list(user, 'strict')).filter((version) => version.key === key)
    const version = timeline.random() < 0.5 ? own[0] : timeline.pick(own)
    if (version === undefined) return
    if (timeline.random() < 0.3) await user.wait(timeline.exponential(2 * SECOND_MS))
    const { objects } = await this.open(user, 'strict')
    const written = this.written.get(valueOf(version) ?? '')
    if (written === undefined) return void (await objects.removeVersion(key, version.versionId))
    written.isDoomed = true
    const deletion = this.model.begin(user, { key: written.write.key, saw: [written.write.value!], deleting: true })
    // A version that was listed may have come from a degraded write, which the deletion's own read can miss.
    const receipt = objects
      .removeVersion(key, version.versionId)
      .then(({ degraded, removed }): Pick<Receipt, 'degraded'> => {
        if (removed === undefined && written.write.told !== 'stored') throw new UnavailableError('It was not seen.')
        return { degraded }
      })
    await this.model.recordOutcome([deletion], receipt)
  }

  private async list(user: User, mode: OpenMode, given?: Answer['claim']): Promise<ListedVersion[]> {
    const { world } = this.context
    const { objects } = await this.open(user, mode)
    const [askedAt, claim] = [world.timeline.now(), given ?? OPEN_MODES[mode].claim]
    const versions: ListedVersion[] = []
    for await (const found of objects.listVersions()) if (found.type !== 'prefix') versions.push(found)

    const values = new Map(this.model.keys().map((key): [string, string[]] => [key, []]))
    for (const version of versions) {
      const written = this.written.get(valueOf(version) ?? '')
      // A conflict copy has the same value under another key, and is an object of its own.
      if (written?.objectKey !== version.key) continue
      if (values.get(written.write.key)!.push(written.write.value!) > 1)
        world.violate(`${user.name} is shown ${written.write.key} twice`)
    }
    this.model.checkAnswer({ user, askedAt, values, claim })
    if (claim !== 'stale') this.checkNoneExpiredEarly(values, askedAt)
    return versions
  }

  /** The model lets a lifetime end early if most clocks were wrong. Deleting for age needs more: two that agreed. */
  private checkNoneExpiredEarly(values: Answer['values'], askedAt: number): void {
    const { world, facts } = this.context
    if (facts.wrongClocksAgreed) return
    for (const { write, isDoomed } of this.written.values()) {
      const isOwed = write.told === 'stored' && write.endedAt < askedAt && write.begunAt > facts.lastLossAt()
      const isYoung = write.expiresAtMs < Infinity && world.timeline.wallMs() < write.expiresAtMs - CLOCK_ERROR_MS
      if (isOwed && isYoung && !isDoomed && values.get(write.key)!.length === 0)
        world.violate(`${write.key} has expired early`)
    }
  }

  /** Reads some of the versions that were listed. */
  private async read(versions: ListedVersion[], count: number): Promise<void> {
    const { world } = this.context
    const chosen =
      count >= versions.length ? versions : Array.from({ length: count }, () => world.timeline.pick(versions)!)
    for (const version of chosen) {
      if (version.type !== 'object') continue
      const value = valueIn(await bytesOf(version.read()))
      if (value !== valueOf(version))
        world.violate(`${version.key} should hold ${valueOf(version)}, and holds ${value}`)
    }
  }
}

function valueOf(version: ListedVersion): string | undefined {
  return version.type === 'object' ? version.metadata.value : undefined
}
