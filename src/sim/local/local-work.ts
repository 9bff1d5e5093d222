import type { Receipt } from '../../blocks/api.ts'
import { codeOf, messageOf, QuotaExceededError } from '../../errors.ts'
import type { Records } from '../../records/api.ts'
import type { Space, Synced } from '../../spaces/api.ts'
import type { Table } from '../../tables/api.ts'
import type { Volume } from '../../volumes/api.ts'
import type { Machine } from '../machine.ts'
import { Model } from '../stack/model.ts'
import { GRACE_MS, KEEP_MS } from '../stack/periods.ts'
import type { User } from '../stack/user.ts'
import { contentOf, LARGE_BYTES, valueIn, type Workload, type WorkloadContext } from '../stack/workload.ts'
import type { Device, Tab } from './device.ts'
import { Writes, type Write } from './writes.ts'

const NAME = 'local'
/** Enough rows of `ROW_BYTES` to fill a few chunks. */
const SHARED = { rows: 60, records: 4, files: 4 }
const OWN_KEYS = 3
const ROW_BYTES = 900

/** What one program has open, in the ring or in its replica. */
interface Handles {
  space: Space
  records: Records
  table: Table
  volume: Volume & Partial<Synced>
}

/**
 * Tabs and one user of the ring all update some records and rows. Each tab also has rows and files that it alone writes
 * and deletes, and copies there files which the ring's user keeps replacing, so that the ring frees their content.
 */
export class LocalWork implements Workload {
  /** Only its name is used. `Writes` has the checks. */
  readonly model: Model
  readonly counts = { localWrites: 0, offlineWrites: 0, refusedAsFull: 0 }
  private readonly writes = new Writes()
  private tokens = { space: '', volume: '' }
  private written = 0
  private ringIsBusy: User | undefined

  constructor(
    private readonly context: WorkloadContext,
    private readonly devices: Device[],
    private readonly ringMachine: Machine,
  ) {
    this.model = new Model(context.world, context.facts, NAME, {
      lastLossAt: () => context.facts.lastLossAt(),
      degradedMayMiss: true,
    })
  }

  machines(): Machine[] {
    return [this.ringMachine]
  }

  async prepare(user: User): Promise<void> {
    const options = { public: this.context.public }
    const made = [
      await user.spaces.create(NAME, options),
      await user.volumes.create(NAME, { ...options, keepMs: KEEP_MS }),
    ]
    this.tokens = { space: made[0]!.share({ write: true }), volume: made[1]!.share({ write: true }) }
    const handles = await this.inRing(user)
    await Promise.all(Array.from({ length: SHARED.rows }, (_, index) => this.updateRow(handles, `k${index}`)))
    for (let index = 0; index < SHARED.files; index++) await this.writeFile(handles, `shared${index}`)
    for (const device of this.devices) await this.inReplica(device.tabs()[0]!)
  }

  /** One call of the user who has no replica. */
  async use(user: User): Promise<void> {
    const { timeline } = this.context.world
    if (this.ringIsBusy?.running === true) return
    this.ringIsBusy = user
    try {
      const handles = await this.inRing(user)
      await (timeline.random() < 0.4
        ? this.writeFile(handles, `shared${this.some(SHARED.files)}`)
        : this.updateShared(handles))
    } finally {
      if (this.ringIsBusy === user) this.ringIsBusy = undefined
    }
  }

  /** Tests the promise that a replica takes every call with no ring, unless it is full. */
  useSomeTab(): void {
    const { world, facts } = this.context
    const tab = world.timeline.pick(this.devices.flatMap((device) => device.tabs()).filter(({ busy }) => !busy))
    if (tab === undefined) return
    tab.busy = true
    void this.useTab(tab)
      .catch((error: unknown) => {
        if (error instanceof QuotaExceededError) this.counts.refusedAsFull++
        else if (facts.destroyedAt.size === 0) world.violate(`a local call of ${tab.name} failed: ${messageOf(error)}`)
      })
      .finally(() => (tab.busy = false))
  }

  /** Tests the promises that every write reaches the ring, and that each replica ends as the ring does. */
  async check(user: User): Promise<string[]> {
    const { world, facts } = this.context
    const tabs = this.devices.map((device) => device.tabs()[0]!)
    const replicas = await Promise.all(tabs.map((tab) => this.inReplica(tab)))
    // After a loss, a replica may be unable to send or to read.
    if (facts.destroyedAt.size > 0) return []
    // The second time, each takes in what the other has sent.
    for (let round = 0; round < 2; round++)
      await Promise.all(replicas.flatMap(({ space, volume }) => [space.synced(), volume.synced!()]))
    const inRing = await contentsOf(await this.inRing(user))
    for (const problem of this.writes.problems(inRing)) world.violate(problem)
    for (const [index, replica] of replicas.entries()) {
      const local = await contentsOf(replica)
      for (const key of new Set([...inRing.keys(), ...local.keys()])) {
        const [here, there] = [local, inRing].map((contents) => contents.get(key)?.toSorted().join())
        if (here !== there)
          world.violate(`${tabs[index]!.name} is in step, and has [${here}] in ${key} where the ring has [${there}]`)
      }
    }
    return [...inRing.values()].flat()
  }

  async clear(user: User): Promise<void> {
    await (await this.inRing(user)).table.destroy()
    await user.volumes.remove(NAME)
  }

  private async useTab(tab: Tab): Promise<void> {
    const { timeline } = this.context.world
    const handles = await this.inReplica(tab)
    const own = `${tab.name}-${this.some(OWN_KEYS)}`
    const action = timeline.random()
    if (action < 0.35) await this.updateShared(handles)
    else if (action < 0.45) await this.updateRow(handles, own)
    else if (action < 0.53) await this.deleteRow(handles, own)
    else if (action < 0.7) await this.writeFile(handles, own)
    else if (action < 0.88)
      await this.copyFile(handles, `shared${this.some(SHARED.files)}`, `${tab.name}-copy${++this.written}`)
    else if (action < 0.94) await this.removeFile(handles, own)
    else {
      await contentsOf(handles)
      return
    }
    this.counts.localWrites++
    if (!(await handles.space.local!.status()).online) this.counts.offlineWrites++
  }

  private inRing(user: User): Promise<Handles> {
    return user.handle(NAME, async () => handlesOf(await user.spaces.open(NAME), await user.volumes.open(NAME)))
  }

  private inReplica({ user, spaces }: Tab): Promise<Handles> {
    const names = user.byToken ? this.tokens : { space: NAME, volume: NAME }
    return user.handle(NAME, async () =>
      handlesOf(await spaces.openSpace(names.space), await spaces.openVolume(names.volume)),
    )
  }

  private async updateShared(handles: Handles): Promise<void> {
    if (this.context.world.timeline.random() < 0.6)
      return this.updateRow(handles, `k${this.some(this.some(2) === 0 ? 3 : SHARED.rows)}`)
    const key = `k${this.some(SHARED.records)}`
    await this.updating(`record ${key}`, (merge) => handles.records.update(key, merge))
  }

  private updateRow({ table }: Handles, key: string): Promise<void> {
    return this.updating(`row ${key}`, (merge) => table.update(key, merge))
  }

  private async updating(
    key: string,
    update: (merge: (values: Uint8Array[]) => Uint8Array) => Promise<Receipt>,
  ): Promise<void> {
    const write = this.writes.begin(key, this.newValue(), [])
    const receipt = await update((values) => {
      write.replaces = values.map(valueIn)
      return contentOf(write.value!, this.context.world.timeline.random() < 0.15 ? LARGE_BYTES : ROW_BYTES)
    })
    this.acknowledge(write, receipt)
  }

  private async deleteRow({ table }: Handles, key: string): Promise<void> {
    const write = this.writes.begin(`row ${key}`, undefined, (await table.getAll(key)).map(valueIn))
    this.acknowledge(write, await table.delete(key))
  }

  private async writeFile({ volume }: Handles, path: string): Promise<void> {
    const write = this.writes.begin(`file ${path}`, this.newValue(), await fileAt(volume, path))
    this.acknowledge(write, await volume.writeFile(path, contentOf(write.value!, LARGE_BYTES)))
  }

  private async removeFile({ volume }: Handles, path: string): Promise<void> {
    const write = this.writes.begin(`file ${path}`, undefined, await fileAt(volume, path))
    this.acknowledge(write, await volume.rm(path, { force: true }))
  }

  /** The source may change at any moment, so only reading the copy tells what it has. */
  private async copyFile({ volume }: Handles, from: string, to: string): Promise<void> {
    const receipt = await volume.cp(from, to)
    this.acknowledge(this.writes.begin(`file ${to}`, (await fileAt(volume, to))[0], []), receipt)
  }

  private acknowledge(write: Write, { local, degraded }: Receipt): void {
    // A degraded write in the ring may be missed for a while, but it is there once the ring has healed.
    write.acknowledged = true
    const kind = local ? 'on its device' : degraded ? 'degraded' : 'in the ring'
    this.context.world.note(`  ${write.key} gets ${write.value ?? 'deleted'} over [${write.replaces.join()}], ${kind}`)
  }

  private newValue(): string {
    return `${NAME}#${++this.written}`
  }

  private some(count: number): number {
    return this.context.world.timeline.between(0, count - 1)
  }
}

async function handlesOf(space: Space, volume: Handles['volume']): Promise<Handles> {
  return { space, volume, records: space.records, table: await space.tables.open('table', { graceMs: GRACE_MS }) }
}

async function fileAt(volume: Volume, path: string): Promise<string[]> {
  try {
    return [valueIn(await volume.readFile(path))]
  } catch (error) {
    if (codeOf(error) === 'ENOENT') return []
    throw error
  }
}

async function contentsOf({ records, table, volume }: Handles): Promise<Map<string, string[]>> {
  const contents = new Map<string, string[]>()
  for await (const { key, versions } of records.list())
    contents.set(
      `record ${key}`,
      versions.map(({ value }) => valueIn(value)),
    )
  for await (const { key, values } of table.range()) contents.set(`row ${key}`, values.map(valueIn))
  for (const path of await volume.readdir()) {
    const key = `file ${path.replace(/ \(conflict .*?\)/, '')}`
    contents.set(key, [...(contents.get(key) ?? []), ...(await fileAt(volume, path))])
  }
  return contents
}
