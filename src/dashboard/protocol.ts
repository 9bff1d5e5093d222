// What the node and the dashboard's page say to each other. It has only types, so the page loads nothing of it.
import type { Health, MemberInfo, Receipt, Status, Trace, UsageRow } from '../index.ts'

export interface Overview {
  status: Status
  members: MemberInfo[]
  health: Health | { state: 'unknown'; summary: string }
  /** Copies that are still to be made or moved, and the most that there have been since there were none. */
  repair: { left: number; total: number }
  /** Asking again sooner gives the same answer. */
  nextMs: number
}

export interface UsageList {
  rows: UsageRow[]
  /** How many smaller ones are left out. */
  more: number
}

export interface UsageView {
  spaces: UsageList
  invites: UsageList
  unheard: number
  nextMs: number
}

/** A path in a volume, where a folder's ends in `/`; or something that was added; or, if empty, the list of adds. */
export type Place = { volume?: string; path?: string; cid?: string }

export interface Row {
  name: string
  /** `other` cannot be opened: it is a link, or could not be read. */
  type: 'file' | 'folder' | 'other'
  place: Place
  sizeBytes?: number | undefined
  atMs?: number | undefined
}

export interface Listing {
  rows: Row[]
  /** Gives the next page, as `after`. */
  next?: string | undefined
  writable: boolean
  /** Why some rows may be missing. */
  warning?: string | undefined
}

/** The answer to each call under `/ui/api/`. */
export interface Replies {
  'POST session': { session: string }
  'GET overview': Overview
  'GET usage': UsageView
  'GET trace': Trace & { kind: 'cid' | 'key' }
  'GET volumes': { names: string[]; warning?: string | undefined }
  'GET list': Listing
  'GET taken': { taken: boolean }
  'PUT file': Receipt
  'POST download': { link: string }
}
