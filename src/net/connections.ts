import type { ConnectionManager } from '@libp2p/interface-internal'

/** Past this part of the limit, a burst of newcomers may find no room. */
const NEAR_LIMIT = 0.8

/** How much room the libp2p node has for more peers. Embedded, that counts the host application's too. */
export interface ConnectionStatus {
  /** All that it has now. */
  open: number
  /** At this many it refuses newcomers. */
  limit: number
  /** Those that are in use. The rest are idle clients', which give way when room is needed. */
  busy: number
  /** Over 80% of the limit is in use. */
  nearLimit: boolean
}

export function connectionStatus(manager: ConnectionManager, idle: number): ConnectionStatus {
  const [open, limit] = [manager.getConnections().length, manager.getMaxConnections()]
  return { open, limit, busy: open - idle, nearLimit: open - idle > NEAR_LIMIT * limit }
}
