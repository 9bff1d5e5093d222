import { note } from './output.ts'

export const STALE_REASON =
  'Too few hosts answered to prove that this is current, or data is lost: "members" says which.'

/** For a command that was allowed to go on without proof. */
export function warnIfStale(stale: boolean | undefined): void {
  if (stale === true) note(`warning: ${STALE_REASON} It is the last state that can be reached, and may be stale.`)
}
