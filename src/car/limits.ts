/** Blocks that an export has asked for and not yet written: the next few, and others that deeper ones have overtaken. */
export const EXPORT_WINDOW = { next: 8, blocks: 16 }
/** Links that an export has yet to follow. A folder of 50,000 entries, or a terabyte file, needs a few thousand. */
export const MAX_PENDING_LINKS = 500_000
/** How many blocks an export remembers having written. Past that, a repeated block is written again. */
export const REMEMBERED_BLOCKS = 250_000
/** Blocks of one import, which it remembers at about 50 bytes each so as to tell whether any is missing. */
export const MAX_IMPORTED_BLOCKS = 4_000_000
