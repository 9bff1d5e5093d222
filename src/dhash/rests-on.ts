import type { Host } from '../ring/member.ts'
import { upgradeAdvice } from './canvass.ts'
import type { Parts } from './parts.ts'

/** Why a read could not be proven without these hosts, and what to do about it. */
export function describeNeeded(ring: Parts['ring'], hosts: Host[]): string {
  const names = [...new Set(hosts)].map((host) => `${host.slice(0, 4)}…${host.slice(-4)}`)
  const shown = names.length > 4 ? [...names.slice(0, 3), `${names.length - 3} more`] : names
  return (
    `The only copies may be on ${new Intl.ListFormat('en-GB').format(shown)}, which did not answer. ` +
    (upgradeAdvice(ring, hosts) ??
      `Bring ${names.length === 1 ? 'that host' : 'those hosts'} back, or "forget" any that are gone for good.`)
  )
}
