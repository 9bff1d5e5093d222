import type { WriteOptions } from '../dhash/write.ts'
import { describePin, factsOf, writePin, type PinRecord } from '../pins/pin-record.ts'
import type { SpacePins } from '../pins/pins.ts'
import { readRecord, type RecordStore } from '../records/store.ts'
import type { Opened } from '../records/versions.ts'
import { fromHex, toHex } from '../ring/hash.ts'
import { commitsOf, type State } from './state.ts'

/**
 * The pins of one table's generations. Each commit writes a version of its pin that names the commit, and only someone
 * who has seen that commit replaces that version. So a pin stays in force for a root that is still on its way.
 */
export class GenerationPins {
  constructor(
    private readonly pins: SpacePins,
    private readonly label: string,
  ) {}

  async create(store: RecordStore, options: WriteOptions): Promise<string> {
    return (await this.pins.begin(store, { ...options, name: this.label })).id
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
    const { actor, counter, atMs } = state.context[0]!
    const commit = { actor: toHex(actor), counter, atMs }
    return Promise.all(
      records.map(async (record) => {
        const versions = await versionsSeenBy(store, record, state)
        return writePin(store, { ...record, versions }, { ...factsOf(store, record), commit }, options)
      }),
    )
  }

  /** Ends each pin for the commits that this state has seen. */
  async end(store: RecordStore, records: PinRecord[], state: State): Promise<void> {
    const ended = records.map(async (whole) => {
      const record = { ...whole, versions: await versionsSeenBy(store, whole, state) }
      if (record.versions.length === 0 || describePin(store, record).state === 'removed') return
      await writePin(store, record, { ...factsOf(store, whole), commit: undefined }, { removed: true })
    })
    await Promise.all(ended)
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
