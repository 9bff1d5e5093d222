// A later version of Ringstore, as far as today's can tell: it has one more feature and one more kind of entry.
import { BLOCK } from '../blocks/kind.ts'
import type { Kind } from '../dhash/entry.ts'

export const NEWER_FEATURE = 'simulated-kind'

/** Its entries are like blocks that are never freed. */
export const NEWER_KIND: Kind = { ...BLOCK, code: 0x7e, feature: NEWER_FEATURE, labels: () => [] }
