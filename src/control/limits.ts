/** The most file content in one frame. */
export const MAX_CHUNK_BYTES = 1024 * 1024

/** The largest frame: a chunk, or an entry with the longest path, and the byte that says which. */
export const MAX_FRAME_BYTES = 2 * MAX_CHUNK_BYTES

/** Calls that a node serves at once. Each can hold a window of blocks. */
export const MAX_CALLS = 64

/** Connections that a node keeps open, so that strangers on the machine cannot use up its file descriptors. */
export const MAX_CONNECTIONS = 512

/** How long either side waits for the other's opening words. After them a call may take as long as it needs. */
export const HANDSHAKE_TIMEOUT_MS = 10_000

/** How long a stopping node gives its last replies to get out. */
export const CLOSE_GRACE_MS = 1000

/** The shortest time between two progress reports of one call. */
export const PROGRESS_INTERVAL_MS = 100

/** The same bound for each gateway's port. A browser opens six, and a busy S3 client some tens. */
export const MAX_GATEWAY_CONNECTIONS = 1024

/** How long an idle connection is kept. Clients that reuse one just as it closes have to try again. */
export const KEEP_ALIVE_MS = 30_000

/** A WebDAV move names two paths of up to 4,000 bytes, each of which may be escaped. */
export const MAX_HEADER_BYTES = 64 * 1024
