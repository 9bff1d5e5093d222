import type { InviteOptions, Invites } from '../membership/api.ts'
// The options that a node and its calls take. See ../options.ts.
import type { Admins, ExpelOptions } from '../operate/access-api.ts'
import type { Losses } from '../operate/api.ts'
import type { OptionTable, Signatures } from '../options.ts'
import type { Providers } from '../providers/api.ts'
import type { NodeVolumes, Spaces } from '../spaces/api.ts'
import type { NodeOptions, RingstoreInit } from './api.ts'

export const INIT_OPTIONS: OptionTable<RingstoreInit> = {
  dataDir: 'other',
  store: 'boolean',
  profile: 'other',
  invite: 'other',
  found: 'boolean',
  bootstrap: 'array',
  replicas: 'other',
  open: 'boolean',
  addressQuotaBytes: 'other',
  zone: 'other',
  name: 'other',
  repairDelayMs: 'other',
  trashMs: 'other',
  capacityBytes: 'other',
  localCapacityBytes: 'other',
  bandwidthBytesPerSecond: 'other',
  secret: 'other',
  contentRouting: 'boolean',
  onNotice: 'other',
}

export const NODE_OPTIONS: OptionTable<NodeOptions> = {
  ...INIT_OPTIONS,
  listen: 'array',
  announce: 'array',
  lan: 'boolean',
  stun: 'array',
  tls: 'other',
  joinTimeoutMs: 'other',
}

export const INVITE_OPTIONS: OptionTable<InviteOptions> = {
  role: 'other',
  expiresInMs: 'other',
  quotaBytes: 'other',
  quotaEachBytes: 'other',
  name: 'other',
}

export const SPACES_CALLS: Signatures<Spaces> = {
  create: [1, { public: 'boolean', local: 'boolean', w: 'other' }],
  open: [1, { name: 'other', local: 'boolean', w: 'other' }],
  list: [0, { onIncomplete: 'other' }],
  remove: [1, { w: 'other' }],
  undelete: [1, { as: 'other', w: 'other' }],
  hasSecret: [0, {}],
  secretState: [0, {}],
  forgetSecret: [0, {}],
  secret: [0, {}],
  recover: [1, {}],
}

export const INVITES_CALLS: Signatures<Invites> = { list: [0, {}], revoke: [1, {}] }

export const LOSSES_CALLS: Signatures<Losses> = { list: [0, {}], acknowledge: [0, {}] }

export const VOLUMES_CALLS: Signatures<NodeVolumes> = {
  create: [1, { public: 'boolean', keepMs: 'other', local: 'boolean', allowStale: 'boolean', w: 'other' }],
  open: [1, { name: 'other', local: 'boolean', allowStale: 'boolean', w: 'other' }],
  list: [0, { onIncomplete: 'other' }],
  remove: [1, { ifEmpty: 'boolean', w: 'other' }],
  undelete: [1, { as: 'other', w: 'other' }],
}

export const PROVIDERS_CALLS: Signatures<Providers> = {
  announce: [1, { ttlMs: 'other' }],
  find: [1, {}],
  withdraw: [1, {}],
}

export const EXPEL_OPTIONS: OptionTable<ExpelOptions> = {
  secret: 'other',
  sinceMs: 'other',
  keep: 'array',
  dryRun: 'boolean',
}

export const ADMINS_CALLS: Signatures<Admins> = {
  list: [0, {}],
  add: [1, {}],
  remove: [1, { sinceMs: 'other' }],
  claim: [0, {}],
}
