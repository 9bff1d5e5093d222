// "add" and "get" move a tree as one stream: each entry's header, and after a file's header its content.

import type { Stat, TreeEntry } from '../index.ts'

/** An entry of a tree that is being added. */
export type AddHeader = { type: 'file'; path: string } | Exclude<TreeEntry, { type: 'file' }>

/** An entry of a tree that is being fetched. */
export type GetHeader = WithTextCid<Stat & { path: string }>

/** A value after a trip through JSON, in which a CID is given as its text. */
export type WithTextCid<Value extends { cid: unknown }> = Value extends unknown
  ? Omit<Value, 'cid'> & { cid: string }
  : never
