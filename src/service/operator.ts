// The calls that few pages make, so that a bundler can leave them out of what a page loads first.
export { invite, listInvites, revoke } from './inviting.ts'
export { keepRenewing, renewLeases, type Leased } from './leases.ts'
export { forget, leave } from './parting.ts'
export { survey, trace, usage } from './survey.ts'
