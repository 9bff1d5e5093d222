import type { Host } from '../../ring/member.ts'
import type { Parts } from '../parts.ts'
import { upgradeAdvice } from './scope-call.ts'

/**
 * A made-up host name. A host lists it among the hosts that a reader must hear when the only copies were on stores that
 * have been wiped. It never answers, so no read can prove absence until the loss is closed.
 */
export const OPEN_LOSS: Host = 'loss'

const WIPED =
  'The only copies may have been on hosts that lost their stores. ' +
  'See "losses", and acknowledge the loss there to go on with what is left.'

/** Why a read could not be proven without these hosts, and what to do about it. */
export function describeNeeded(ring: Parts['ring'], hosts: Host[]): string {
  const absent = [...new Set(hosts)].filter((host) => host !== OPEN_LOSS)
  if (absent.length === 0) return WIPED
  const names = absent.map((host) => `${host.slice(0, 4)}…${host.slice(-4)}`)
  const shown = names.length > 4 ? [...names.slice(0, 3), `${names.length - 3} more`] : names
  return (
    `The only copies may be on ${new Intl.ListFormat('en-GB').format(shown)}, which did not answer. ` +
    (upgradeAdvice(ring, absent) ??
      `Bring ${names.length === 1 ? 'that host' : 'those hosts'} back, or "forget" any that are gone for good.`)
  )
}
