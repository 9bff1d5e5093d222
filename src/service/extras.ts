// What many pages never call, and so load only on first use. As one module it costs a page far fewer chunks.
export { invite, listInvites, revoke } from './inviting.ts'
export { keepRenewing, renewLeases, type Leased } from './leases.ts'
export { forget, leave } from './parting.ts'
export { NodeProviders } from './providers.ts'
export { acknowledgeLosses, survey, trace } from './survey.ts'
export { SpaceTables } from './tables.ts'
export { usage } from './usage.ts'
export { hasVolume, OwnVolumes } from './volumes.ts'
