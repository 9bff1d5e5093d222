import { checkDuration } from '../access/grant.ts'
import { InvalidInputError } from '../errors.ts'
import type { CodecOptions } from '../records/api.ts'
import { keyBytes } from '../records/author.ts'
import { codecOf } from '../records/values.ts'
import type { Graph, List, Snapshot, Table, TableOptions } from '../tables/api.ts'
import { OpenGraph } from '../tables/graph.ts'
import { OpenList } from '../tables/list.ts'
import { lostOrAway, tellingLossesApart } from '../tables/lost-or-collected.ts'
import type { Reader } from '../tables/reader.ts'
import { TableStore, type TableHost } from '../tables/store.ts'
import { OpenTable, type Opened } from '../tables/table.ts'
import { guarded, type Signatures } from '../options.ts'

type Options = TableOptions & CodecOptions<unknown>

const RANGE = 'gte lt prefix reverse offset limit'
const READS: Signatures<Snapshot<unknown>> = {
  get: [1, ''],
  getAll: [1, ''],
  range: [0, RANGE, 'direct'],
  count: [0, RANGE],
  scan: [0, `map reduce initial concurrency ${RANGE}`],
}

/** The tables of one space. */
export class SpaceTables {
  /** Whoever has one open shares it, so that their calls share commits. It goes when nobody does. */
  private readonly stores = new Map<string, WeakRef<TableStore>>()
  private readonly closed = new FinalizationRegistry<string>((name) => {
    if (this.stores.get(name)?.deref() === undefined) this.stores.delete(name)
  })
  private readonly readers = new WeakMap<object, Reader<unknown>>()

  constructor(private readonly host: TableHost) {}

  /** The kind keeps users' tables apart from each other's and from Ringstore's own. */
  store(kind: string, name: string): TableStore {
    const key = `${kind}/${name}`
    let store = this.stores.get(key)?.deref()
    if (store === undefined) {
      store = new TableStore(this.host, key, `(the ${[kind, name].join(' ').trim()})`)
      this.stores.set(key, new WeakRef(store))
      this.closed.register(store, key)
    }
    return store
  }

  async open(name: string, options: Options = {}): Promise<Table<unknown>> {
    const wrap = (reader: Reader<unknown>): Snapshot<unknown> => {
      const snapshot = guarded<Snapshot<unknown>>(
        'snapshot',
        tellingLossesApart(opened.store, reader, [], lostOrAway),
        READS,
      )
      this.readers.set(snapshot, reader)
      return snapshot
    }
    const opened = this.opened('table', name, options)
    const table = new OpenTable(opened, codecOf(options), {
      wrap,
      unwrap: (snapshot) => this.readers.get(snapshot),
    })
    return guarded<Table<unknown>>('table', tellingLossesApart(opened.store, table, ['diff']), {
      ...READS,
      put: [2, ''],
      update: [2, ''],
      delete: [1, ''],
      batch: [1, ''],
      snapshot: [0, ''],
      diff: [2, '', 'direct'],
      watch: [0, '', 'direct'],
      acceptLoss: [0, ''],
      destroy: [0, ''],
    })
  }

  async openList(name: string, options: Options = {}): Promise<List<unknown>> {
    const opened = this.opened('list', name, options)
    const list = tellingLossesApart(opened.store, new OpenList(opened, codecOf(options)))
    return guarded<List<unknown>>('list', list, {
      append: [1, ''],
      length: [0, ''],
      slice: [2, ''],
      scan: [0, 'map reduce initial concurrency'],
      acceptLoss: [0, ''],
      destroy: [0, ''],
    })
  }

  async openGraph(name: string, options: Options = {}): Promise<Graph> {
    const opened = this.opened('graph', name, options)
    return guarded<Graph>('graph', tellingLossesApart(opened.store, new OpenGraph(opened)), {
      add: [3, ''],
      remove: [3, ''],
      has: [3, ''],
      neighbours: [2, 'limit', 'direct'],
      count: [2, ''],
      acceptLoss: [0, ''],
      destroy: [0, ''],
    })
  }

  private opened(kind: 'table' | 'list' | 'graph', name: string, { graceMs, allowStale, w, signal }: Options): Opened {
    signal?.throwIfAborted()
    if (typeof name !== 'string' || name === '') throw new InvalidInputError(`A ${kind} needs a name.`)
    keyBytes(`${kind}/${name}`)
    if (graceMs !== undefined) checkDuration('The grace period', graceMs)
    return { store: this.store(kind, name), graceMs, allowStale, w }
  }
}
