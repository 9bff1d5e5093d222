/** The most file content in one frame. */
export const MAX_CHUNK_BYTES = 1024 * 1024

/** The largest frame: a chunk, or an entry with the longest path, and the byte that says which. */
export const MAX_FRAME_BYTES = 2 * MAX_CHUNK_BYTES

/** Calls that a node serves at once. Each can hold a window of blocks. */
export const MAX_CALLS = 64

/** Connections that a node keeps open, so that strangers on the machine cannot use up its file descriptors. */
export const MAX_CONNECTIONS = 512

/** How long a command waits for its node to answer the challenge. After that a call may take as long as it needs. */
export const HANDSHAKE_TIMEOUT_MS = 10_000

/** The shortest time between two progress reports of one call. */
export const PROGRESS_INTERVAL_MS = 100

/** How long a command waits for a node that is starting, and how often it looks. Most starts take a second or two. */
export const STARTING = { waitMs: 10_000, pollMs: 100 }
/** How long a volume's log waits for the names of the user's devices, before it shows their keys instead. */
export const DEVICE_NAMES_MS = 2000
