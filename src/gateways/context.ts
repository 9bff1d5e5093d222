import type { Ringstore } from '../index.ts'
import type { Leniency } from '../web/open-volumes.ts'
import type { AccessKeys } from './credentials.ts'

/** What every gateway is given. */
export interface GatewayContext {
  /** The node, or an error that says why there is none yet. */
  node: () => Ringstore
  credentials: AccessKeys
  /** The operator has asked for the sites to be served under any name. */
  isPublic: boolean
  leniency?: Leniency | undefined
}
