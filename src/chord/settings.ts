export interface ChordSettings {
  /** How many live, established hosts a successor list spans, unless a host in it states more copies than that suits. */
  successors: number
  /** How many members to keep beyond neighbours and fingers. With 0 this is plain Chord. */
  cacheHosts: number
  stabilizeMs: number
  repairDelayMs: number
  /** How many positions a host of the usual capacity takes. */
  positions: number
  /** The number of copies that the ring was founded with. */
  replicas: number
  capacityBytes?: number | undefined
  zone?: string | undefined
  name?: string | undefined
  /** What this host says that it supports. The default is all that this version does. */
  features?: readonly string[] | undefined
  /** Anyone may join. Positions then follow from addresses, and a report that a host is gone is checked by a probe. */
  open?: boolean
  /** How often, on average, a host sees whether it should move a position. */
  rebalanceMs: number
  /** Lookups weigh each next hop's latency, and not only how close it is to the id. */
  selection: boolean
}
