import type { AdminInfo, SecretState, Status } from '../../index.ts'
import { hostLabel } from '../../words.ts'
import type { Finding } from './finding.ts'

/** Whether the user could cope with a lost or stolen machine. `admins` is empty if they are not known. */
export function examineAccess(status: Status, secret: SecretState, admins: AdminInfo[]): Finding[] {
  return [...unsavedSecret(secret), ...unclaimedRing(status), ...loneAdmin(status, admins)]
}

function unsavedSecret(secret: SecretState): Finding[] {
  if (secret !== 'unsaved') return []
  return [
    {
      level: 'note',
      text: 'This device still keeps your recovery secret. It may be the only copy, and a thief would get it.',
      advice: 'Run "ringstore secret", save what it prints somewhere else, and then run "ringstore secret --forget".',
    },
  ]
}

function unclaimedRing({ unclaimed }: Status): Finding[] {
  if (!unclaimed) return []
  return [
    {
      level: 'note',
      text: 'This ring is from the first release, and has no admin yet, so no member can be expelled.',
      advice: 'Once every member is upgraded and running, its owner should run "ringstore admin claim" on one of them.',
    },
  ]
}

function loneAdmin({ members }: Status, admins: AdminInfo[]): Finding[] {
  const [only, other] = admins.flatMap(({ hosts }) => hosts)
  if (members < 2 || only === undefined || other !== undefined || !admins.some(({ self }) => self)) return []
  return [
    {
      level: 'note',
      text: `Only one member, ${hostLabel({ host: only.peerId, name: only.name })}, is an admin's. If it is stolen, you will need your recovery secret to expel it.`,
      advice: 'Keep that secret safe. "ringstore recover" on another of your machines makes that an admin\'s too.',
    },
  ]
}
