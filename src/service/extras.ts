// What many pages never call, and so load only on first use. As one module it costs a page far fewer chunks.
export { invite, listInvites, revoke } from '../membership/inviting.ts'
export { keepRenewing, renewLeases, type Leased } from '../spaces/leases.ts'
export { forget, leave } from '../membership/leave-and-forget.ts'
export { NodeProviders } from '../providers/node-providers.ts'
export { acknowledgeLosses, survey, trace } from '../operate/survey.ts'
export { SpaceTables } from '../spaces/tables.ts'
export { usage } from '../operate/usage.ts'
export { hasVolume, OwnVolumes } from '../spaces/volumes.ts'
