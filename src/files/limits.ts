import { KiB, MiB } from '../limits.ts'

/** Above the longest name of any common file system: 255 UTF-16 units are at most 765 bytes. */
export const MAX_NAME_BYTES = 1024

/** Linux's `PATH_MAX`. */
export const MAX_LINK_TARGET_BYTES = 4096

/** Names in one path. Far beyond real trees, and well within the call stack. */
export const MAX_PATH_DEPTH = 256

/** Entries of a folder and those above it, which an `add` holds in memory at about 150 bytes each. */
export const MAX_OPEN_ENTRIES = 1_000_000

/** Blocks on the way from the root to a leaf: the deepest path, with room for shards and for the file's own levels. */
export const MAX_DAG_DEPTH = 1024

/** Bytes of folder and index blocks that one read may hold. The deepest nest of the fullest folders takes 64 MiB. */
export const MAX_HELD_NODE_BYTES = 96 * MiB

/** Enough bytes to keep the holders' disks busy, and enough small blocks to share each flush. A space's adds share the bytes. */
export const WRITE_WINDOW = { bytes: 8 * MiB, blocks: 128 }

/** How many of its latest blocks an `add` remembers, so as not to send repeated content again. */
export const RECENT_WRITES = 4096

/** Content fetched ahead of the reader, at first. The least keeps three holders busy, and the most fills 1 Gbit/s at 250 ms. */
export const READ_WINDOW = { bytes: 8 * MiB, leastBytes: 4 * MiB, mostBytes: 32 * MiB, parts: 256 }

/** Folder and index blocks fetched ahead. No one level takes it all, since the levels below it are needed sooner. */
export const NODE_WINDOW = { bytes: 8 * MiB, blocks: 64, linksPerLevel: 16 }

/** Blocks that `check` asks about at once. Each costs its holders a read of the whole block. */
export const CHECK_WINDOW_BLOCKS = 16

/** How many blocks `check` remembers, about 20 MiB of ids. Past that, a repeated block may be counted again. */
export const CHECK_REMEMBERED_BLOCKS = 250_000

/**
 * The sizes of the blocks of a volume's file. An edit sends the block that it falls in to each holder, and asks the
 * holders about each of the others, so these balance the two for a file of a few hundred MiB. They are part of the format.
 */
export const CUT_BYTES = { least: 160 * KiB, most: 384 * KiB }

/** The links in an index block of such a file. After the least, one link in `oneIn` ends the block. */
export const INDEX_LINKS = { least: 32, oneIn: 128, most: 1024 }

/** Blocks of a file's earlier version that a write or a read remembers: 130 GiB of content, in about 50 MiB. */
export const MAX_EARLIER_BLOCKS = 500_000

/** The older key epochs whose blocks a new version of a file can keep. Each may cost one more sealing of a chunk. */
export const MAX_EARLIER_EPOCHS = 8
