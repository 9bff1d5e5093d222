import type { WriteOptions } from '../dhash/client/write.ts'
import { describePin, factsOf, writePin, type PinFacts, type PinRecord } from '../pins/pin-record.ts'
import { asFarAsKnown, checkPinOptions, type SpacePins } from '../pins/pins.ts'
import { AREAS } from '../records/kind.ts'
import type { RecordStore } from '../records/store.ts'
import type { Dot, OpenedVersion } from '../records/versions.ts'
import { fromHex, toHex } from '../ring/hash.ts'
import type { RootRecord } from './root-record.ts'
import { commitsOf, type State } from './state.ts'

const KEY_PREFIX_DIGITS = 32
const RANDOM_KEY_BYTES = 16

/**
 * Creates, renews and ends the pins of one table's generations. A collector may end a pin while a commit that it has
 * not seen still relies on it. So each commit writes a version of the pin that names the commit, and only someone who
 * has seen that commit replaces that version. The pin thus stays in force for a root that is still on its way.
 */
export class GenerationPins {
  constructor(
    private readonly pins: SpacePins,
    private readonly root: Pick<RootRecord, 'address'>,
    private readonly label: string,
  ) {}

  create(store: RecordStore, options: WriteOptions): Promise<PinRecord> {
    const { author } = store
    const facts = { name: this.label, node: this.pins.node, createdAtMs: Math.floor(store.wallMs()) }
    checkPinOptions(facts)
    const address = author.address(AREAS.pin, this.keyPrefix(store) + toHex(author.randomBytes(RANDOM_KEY_BYTES)))
    return writePin(store, { ...address, versions: [] }, facts, options)
  }

  /** The ids of the table's pins that have not ended, as far as hosts answer, whether or not a root names them. */
  async inForce(store: RecordStore): Promise<string[]> {
    const ids: string[] = []
    for await (const record of asFarAsKnown(store.list(AREAS.pin, this.keyPrefix(store), undefined), () => undefined))
      if (describePin(store, record).state !== 'removed') ids.push(record.id)
    return ids
  }

  /**
   * Reads pins by id, leaving out any that have no record. With `certain`, it fails unless it has every acknowledged
   * version.
   */
  async read(store: RecordStore, ids: string[], certain: boolean): Promise<PinRecord[]> {
    const prove = certain ? 'everything' : 'absence'
    const records = ids.map(async (id) => {
      const record = await store.read(id, { what: `the pin ${id}`, prove })
      return record === undefined ? [] : [{ ...record, id }]
    })
    return (await Promise.all(records)).flat()
  }

  /** Keeps each pin in force for the commit that made this state. */
  renew(store: RecordStore, records: PinRecord[], state: State, options: WriteOptions): Promise<PinRecord[]> {
    const dot = state.context[0]!
    const commit = { actor: toHex(dot.actor), counter: dot.counter, atMs: dot.atMs }
    return Promise.all(
      records.map(async (record) => {
        const versions = await versionsSeenBy(store, record, state)
        const facts = { ...factsOf(store, record), commit, retired: undefined }
        return writePin(store, { ...record, versions }, facts, { ...options, as: dot })
      }),
    )
  }

  /**
   * Keeps a pin in force until the table has seen a commit that was made in a replica. It replaces no version, and may
   * be repeated.
   */
  async hold(store: RecordStore, record: PinRecord, { actor, counter, atMs }: Dot): Promise<void> {
    const facts = { ...factsOf(store, record), commit: { actor: toHex(actor), counter, atMs }, retired: undefined }
    const names = ({ commit }: PinFacts): boolean => commit?.actor === facts.commit.actor && commit.counter >= counter
    if (record.versions.some((version) => names(factsOf(store, { ...record, versions: [version] })))) return
    await writePin(store, { ...record, versions: [] }, facts, {})
  }

  /**
   * Ends each pin for the commits that `state` has seen. A writer that was cut off leaves its root and its version of
   * the pin on stand-in hosts, and the root may reach its holders first. The late version would then revive the pin.
   * But that version has the commit's dot, so `alsoReplaces` replaces it before anyone has read it.
   */
  async end(store: RecordStore, records: PinRecord[], state: State, { w }: WriteOptions): Promise<void> {
    // A token may end no pin of a table. The owner's collector finds those that no root names.
    if (!store.author.keys.mayDestroy) return
    const ended = records.map(async (record) => {
      const versions = await versionsSeenBy(store, record, state)
      const facts = { ...factsOf(store, record), commit: undefined, retired: true as const }
      await writePin(store, { ...record, versions }, facts, { w, removed: true, alsoReplaces: state.context })
    })
    await Promise.all(ended)
  }

  /** Ends a pin that this node has made, and that no commit has named. */
  async discard(store: RecordStore, record: PinRecord, { w }: WriteOptions): Promise<void> {
    await writePin(store, record, { ...factsOf(store, record), retired: true }, { w, removed: true })
  }

  /** The keys of a table's pins begin alike, so that a pin can be found though its writer died before naming it. */
  private keyPrefix(store: RecordStore): string {
    return this.root.address(store).id.slice(0, KEY_PREFIX_DIGITS)
  }
}

async function versionsSeenBy(store: RecordStore, record: PinRecord, state: State): Promise<OpenedVersion[]> {
  const hasSeen = store.coverageOf(commitsOf(state))
  const seen: OpenedVersion[] = []
  for (const version of record.versions) {
    const { commit } = factsOf(store, { ...record, versions: [version] })
    if (commit === undefined || (await hasSeen({ ...commit, actor: fromHex(commit.actor) }))) seen.push(version)
  }
  return seen
}
