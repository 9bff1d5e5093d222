import { guarded } from '../options.ts'
import type { Spaces } from '../spaces/api.ts'
import type { OwnSpaces } from '../spaces/spaces.ts'
import type { LocalAccess } from './local-access.ts'
import { SPACES_CALLS } from './signatures.ts'

/** The public calls on a user's spaces. A page loads the code of the rarer ones on first use. */
export function publicSpaces(spaces: OwnSpaces, replicas: () => LocalAccess): Spaces {
  const calls: Spaces = {
    create: async (name, { local, ...options } = {}) =>
      local === true ? (await replicas().load()).createSpace(name, options) : spaces.create(name, options),
    open: async (name, { local, ...options } = {}) =>
      local === true ? (await replicas().load()).openSpace(name, options) : spaces.open(name, options),
    list: (options) => spaces.list(options),
    remove: async (name, options = {}) =>
      replicas().removing('space', name, async () => (await import('./extras.ts')).removeSpace(spaces, name, options)),
    undelete: async (name, options = {}) => (await import('./extras.ts')).undeleteSpace(spaces, name, options),
    hasSecret: () => spaces.hasSecret(),
    secretState: () => spaces.secretState(),
    secret: () => spaces.secret(),
    forgetSecret: async (options) => (await import('./extras.ts')).forgetSecret(spaces, options?.signal),
    recover: async (secret, options) => (await import('./extras.ts')).recover(spaces, secret, options?.signal),
  }
  return guarded('spaces', calls, SPACES_CALLS)
}
