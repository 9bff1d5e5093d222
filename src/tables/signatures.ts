// The options that the calls of an open table, list or graph take. See ../options.ts.
import type { Signatures } from '../options.ts'
import type { Graph, List, Snapshot, Table } from './api.ts'

export const SNAPSHOT_CALLS: Signatures<Snapshot<unknown>> = {
  get: [1, {}],
  getAll: [1, {}],
  getVersions: [1, {}],
  range: [
    0,
    {
      gte: 'other',
      lt: 'other',
      prefix: 'other',
      reverse: 'boolean',
      offset: 'other',
      limit: 'other',
      onInvalid: 'other',
      authors: 'boolean',
    },
    'direct',
  ],
  count: [0, { gte: 'other', lt: 'other', prefix: 'other', reverse: 'boolean', offset: 'other', limit: 'other' }],
  scan: [
    0,
    {
      map: 'other',
      reduce: 'other',
      initial: 'other',
      concurrency: 'other',
      authors: 'boolean',
      onInvalid: 'other',
      gte: 'other',
      lt: 'other',
      prefix: 'other',
      reverse: 'boolean',
      offset: 'other',
      limit: 'other',
    },
  ],
}

export const TABLE_CALLS: Signatures<Table<unknown>> = {
  ...SNAPSHOT_CALLS,
  put: [2, {}],
  update: [2, { onInvalid: 'other' }],
  delete: [1, {}],
  batch: [1, {}],
  transaction: [1, {}],
  snapshot: [0, {}],
  diff: [2, { onInvalid: 'other' }, 'direct'],
  watch: [0, {}, 'direct'],
  changes: [
    0,
    { prefix: 'other', since: 'other', follow: 'boolean', onReset: 'other', onInvalid: 'other', authors: 'boolean' },
    'direct',
  ],
  acceptLoss: [0, {}],
  destroy: [0, {}],
}

export const LIST_CALLS: Signatures<List<unknown>> = {
  append: [1, {}],
  length: [0, {}],
  watch: [0, { start: 'other', since: 'other', follow: 'boolean', onInvalid: 'other', authors: 'boolean' }, 'direct'],
  slice: [2, { onInvalid: 'other' }],
  sliceVersions: [2, { onInvalid: 'other' }],
  scan: [0, { map: 'other', reduce: 'other', initial: 'other', concurrency: 'other', onInvalid: 'other' }],
  acceptLoss: [0, {}],
  destroy: [0, {}],
}

export const GRAPH_CALLS: Signatures<Graph> = {
  add: [3, {}],
  remove: [3, {}],
  has: [3, {}],
  neighbours: [2, { limit: 'other', authors: 'boolean' }, 'direct'],
  count: [2, {}],
  acceptLoss: [0, {}],
  destroy: [0, {}],
}
