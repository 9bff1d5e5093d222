/**
 * Ringstore: a storage network that repairs itself.
 *
 * ```ts
 * const first = await createNode({ dataDir: './data', found: true })
 * const client = await createNode({ invite: await first.invite({ role: 'writer' }) })
 * const cid = await client.files.add('hello world')
 * ```
 *
 * @packageDocumentation
 */

import { RingstoreError as BaseError, type PublicError } from './errors.ts'
import type { HostComponents, RingstoreComponents } from './net/components.ts'
import { checkOptions } from './options.ts'
import type { NodeOptions, Ringstore, RingstoreInit, RingstoreNode } from './service/api.ts'
import { Service } from './service/service.ts'
import { INIT_OPTIONS, NODE_OPTIONS } from './service/signatures.ts'
import { startNode } from './service/standalone.ts'

export type { CID } from 'multiformats/cid'
export type * from './access/api.ts'
export type * from './blocks/api.ts'
export {
  InvalidInputError,
  NotAuthorizedError,
  NotFoundError,
  OutcomeUnknownError,
  QuotaExceededError,
  TooLargeError,
  UnavailableError,
} from './errors.ts'
export type { ErrorCode, HostFailure, Shortfall } from './errors.ts'
export type * from './files/api.ts'
export type * from './pins/api.ts'
export type * from './providers/api.ts'
export type * from './records/api.ts'
export type * from './membership/api.ts'
export type * from './service/api.ts'
export type * from './spaces/api.ts'
export { inspectInvite } from './membership/inspect-invite.ts'
export { GAUGES, RING_GAUGES } from './operate/metrics.ts'
export type * from './operate/access-api.ts'
export type * from './operate/api.ts'
export type * from './tables/api.ts'
export type * from './volumes/api.ts'
export type * from './volumes/objects-api.ts'
export type { RingstoreComponents }

/** Any error that Ringstore raises. Checking its `name` narrows it to one of the classes. */
export type RingstoreError = PublicError
/** The class that they all extend, for `instanceof`. */
export const RingstoreError = BaseError as abstract new (message?: string, options?: ErrorOptions) => RingstoreError

/** Ringstore as a service of your own libp2p node, which also needs `identify`. It joins in the background. */
export function ringstore(init: RingstoreInit): (components: HostComponents) => Ringstore {
  checkOptions('ringstore', init, INIT_OPTIONS)
  return (components) => new Service(components as RingstoreComponents, init)
}

/** Starts a libp2p node for Ringstore alone, and resolves once it serves. */
export async function createNode(options: NodeOptions = {}): Promise<RingstoreNode> {
  checkOptions('createNode', options, NODE_OPTIONS)
  return startNode(options)
}
