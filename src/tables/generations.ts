import type { WriteOptions } from '../dhash/client/write.ts'
import { describePin, factsOf, writePin, type PinRecord } from '../pins/pin-record.ts'
import { asFarAsKnown, checkPinOptions, type SpacePins } from '../pins/pins.ts'
import { AREAS } from '../records/kind.ts'
import { readRecord, type RecordStore } from '../records/store.ts'
import type { Opened } from '../records/versions.ts'
import { fromHex, toHex } from '../ring/hash.ts'
import { commitsOf, type State } from './state.ts'

const KEY_PREFIX_DIGITS = 32
const RANDOM_KEY_BYTES = 16

/**
 * The pins of one table's generations. Each commit writes a version of its pin that names the commit, and only someone
 * who has seen that commit replaces that version. So a pin stays in force for a root that is still on its way.
 */
export class GenerationPins {
  constructor(
    private readonly pins: SpacePins,
    private readonly tableName: string,
    private readonly label: string,
  ) {}

  create(store: RecordStore, options: WriteOptions): Promise<PinRecord> {
    const { author } = store
    const facts = { name: this.label, node: this.pins.node, createdAtMs: Math.floor(store.wallMs()) }
    checkPinOptions(facts)
    const address = author.address(AREAS.pin, this.keyPrefix(store) + toHex(author.randomBytes(RANDOM_KEY_BYTES)))
    return writePin(store, { ...address, versions: [] }, facts, options)
  }

  /** The ids of those that are in force and in reach, whether or not a root names them. */
  async inForce(store: RecordStore): Promise<string[]> {
    const ids: string[] = []
    for await (const record of asFarAsKnown(store.list(AREAS.pin, this.keyPrefix(store), undefined), () => undefined))
      if (describePin(store, record).state !== 'removed') ids.push(record.id)
    return ids
  }

  /** With `certain`, it fails unless it has every acknowledged version. A pin whose record is lost gives nothing. */
  async read(store: RecordStore, ids: string[], certain: boolean): Promise<PinRecord[]> {
    const prove = certain ? 'everything' : 'absence'
    const records = ids.map(async (id) => {
      const record = await readRecord(store.dhash, id, { what: `the pin ${id}`, prove })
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
   * Ends each pin for the commits that this state has seen. A writer that was cut off leaves its root and its version of
   * the pin on other hosts than their own, and the root may arrive first. That version has the commit's dot, so it can be
   * replaced before anyone has read it.
   */
  async end(store: RecordStore, records: PinRecord[], state: State, { w }: WriteOptions): Promise<void> {
    const ended = records.map(async (record) => {
      const versions = await versionsSeenBy(store, record, state)
      const facts = { ...factsOf(store, record), commit: undefined, retired: true as const }
      await writePin(store, { ...record, versions }, facts, { w, removed: true, alsoReplaces: state.context })
    })
    await Promise.all(ended)
  }

  /** The keys of a table's pins begin alike, so that a pin can be found though its writer died before naming it. */
  private keyPrefix({ author }: RecordStore): string {
    return author.address(AREAS.table, this.tableName).id.slice(0, KEY_PREFIX_DIGITS)
  }
}

async function versionsSeenBy(store: RecordStore, record: PinRecord, state: State): Promise<Opened[]> {
  const hasSeen = store.coverageOf(commitsOf(state))
  const seen: Opened[] = []
  for (const version of record.versions) {
    const { commit } = factsOf(store, { ...record, versions: [version] })
    if (commit === undefined || (await hasSeen({ ...commit, actor: fromHex(commit.actor) }))) seen.push(version)
  }
  return seen
}
