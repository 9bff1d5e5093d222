import { MiB, SECOND_MS } from '../../limits.ts'

/** Each takes 300 to 800 bytes. An invite or a join is one, and a revocation up to three. */
export const MAX_STATEMENTS = 262_144
export const MAX_LOG_BYTES = 128 * MiB
/** Room for an expulsion that keeps 30,000 statements. */
export const MAX_STATEMENT_BYTES = MiB

/**
 * How long a node may seal, and a client read, by what it last heard of a space. A revocation waits this long before it
 * returns, so that no write which begins afterwards is sealed under the old key, and no read goes without the cutoff.
 */
export const SEALING_LEASE_MS = SECOND_MS
