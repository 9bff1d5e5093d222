// The names that the control API's client and server agree on. The bodies of calls are in frames.ts.

export const API_PREFIX = '/api/v1/'

export const HELLO_ROUTE = 'hello'

export const PROOF_HEADER = 'ringstore-proof'

export const VERSION_HEADER = 'ringstore-control'

/** Holds the process id of a node that has its port, but has yet to write its token to the data folder. */
export const STARTING_HEADER = 'ringstore-starting'

/** Raised whenever a route's request or result changes, since a node goes on running while its program is replaced. */
export const CONTROL_VERSION = '3'
