import { checkDuration } from '../access/grant.ts'
import { InvalidInputError } from '../errors.ts'
import { guarded } from '../options.ts'
import type { CodecOptions } from '../records/api.ts'
import { keyBytes, type Address } from '../records/author.ts'
import { loadCodec } from '../records/codecs.ts'
import type { Graph, List, Snapshot, Table, TableOptions } from '../tables/api.ts'
import { OpenGraph } from '../tables/graph.ts'
import { OpenList } from '../tables/list.ts'
import { lostOrAway, withLossChecks } from '../tables/lost-or-collected.ts'
import type { Reader } from '../tables/reader.ts'
import { GRAPH_CALLS, LIST_CALLS, SNAPSHOT_CALLS, TABLE_CALLS } from '../tables/signatures.ts'
import { TableStore, type TableHost } from '../tables/store.ts'
import { OpenTable, type TableHandle } from '../tables/table.ts'

type Options = TableOptions & CodecOptions<unknown>

/** The tables of one space. */
export class SpaceTables {
  /** Whoever has one open shares it, so that their calls share commits. It goes when nobody does. */
  private readonly stores = new Map<string, WeakRef<TableStore>>()
  private readonly closed = new FinalizationRegistry<string>((name) => {
    if (this.stores.get(name)?.deref() === undefined) this.stores.delete(name)
  })
  private readonly readers = new WeakMap<object, Reader<unknown>>()

  constructor(protected readonly host: TableHost) {}

  /** The kind keeps users' tables apart from each other's and from Ringstore's own. */
  store(kind: string, name: string): TableStore {
    const key = `${kind}/${name}`
    let store = this.stores.get(key)?.deref()
    if (store === undefined) {
      store = this.newStore(key, `(the ${[kind, name].join(' ').trim()})`)
      this.stores.set(key, new WeakRef(store))
      this.closed.register(store, key)
    }
    return store
  }

  /** A table that is known only by its root's address. It shares no commits with those who have it open. */
  storeAt(root: Address, label: string): TableStore {
    return this.newStore(root, label)
  }

  async open(name: string, options: Options = {}): Promise<Table<unknown>> {
    const wrap = (reader: Reader<unknown>): Snapshot<unknown> => {
      const snapshot = guarded<Snapshot<unknown>>(
        'snapshot',
        withLossChecks(opened.store, reader, [], lostOrAway),
        SNAPSHOT_CALLS,
      )
      this.readers.set(snapshot, reader)
      return snapshot
    }
    const opened = this.opened('table', name, options)
    const table = new OpenTable(opened, await loadCodec(options), {
      wrap,
      unwrap: (snapshot) => this.readers.get(snapshot),
    })
    return guarded<Table<unknown>>('table', withLossChecks(opened.store, table, ['diff']), TABLE_CALLS)
  }

  async openList(name: string, options: Options = {}): Promise<List<unknown>> {
    const opened = this.opened('list', name, options)
    const list = withLossChecks(opened.store, new OpenList(opened, await loadCodec(options)))
    return guarded<List<unknown>>('list', list, LIST_CALLS)
  }

  async openGraph(name: string, options: Options = {}): Promise<Graph> {
    const opened = this.opened('graph', name, options)
    return guarded<Graph>('graph', withLossChecks(opened.store, new OpenGraph(opened)), GRAPH_CALLS)
  }

  protected newStore(name: string | Address, label: string): TableStore {
    return new TableStore(this.host, name, label)
  }

  private opened(
    kind: 'table' | 'list' | 'graph',
    name: string,
    { graceMs, allowStale, w, signal }: Options,
  ): TableHandle {
    signal?.throwIfAborted()
    if (typeof name !== 'string' || name === '') throw new InvalidInputError(`A ${kind} needs a name.`)
    keyBytes(`${kind}/${name}`)
    if (graceMs !== undefined) checkDuration('The grace period', graceMs)
    return { store: this.store(kind, name), graceMs, allowStale, w }
  }
}
