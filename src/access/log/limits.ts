import { MiB, SECOND_MS } from '../../limits.ts'

/** Each takes 300 to 800 bytes. An invite or a join is one, and a revocation up to three. */
export const MAX_STATEMENTS = 262_144
export const MAX_LOG_BYTES = 128 * MiB
/** Room for an expulsion that keeps 30,000 statements. */
export const MAX_STATEMENT_BYTES = MiB

/**
<<<<<<< HEAD
 * How full the log may be when it takes a statement. The last eighth is kept for expulsions, so that whoever fills the
 * log can still be shut out. Guests are strangers, and can take only half.
 */
export const LOG_SHARES = { expulsion: 1, other: 7 / 8, fromGuest: 1 / 2 }

/**
 * How long a node may seal, and a client read, by what it last heard of a space. A revocation waits this long before it
 * returns, so that no write which begins afterwards is sealed under the old key, and no read goes without the cutoff.
=======
 * How long a node may seal by what it last heard of a space. A revocation waits this long before it returns, so that no
 * write which begins afterwards is sealed under the old key.
>>>>>>> access
 */
export const SEALING_LEASE_MS = SECOND_MS
