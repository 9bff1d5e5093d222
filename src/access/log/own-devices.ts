// Which of one user's devices that user has expelled. Any device may expel any other, so a stolen one can strike back,
// and every node has to come to the same verdict whatever order it hears things in.

import type { Grantee } from '../chain.ts'
import { byDate, type Statement } from './statement.ts'

export interface ExpelledDevices {
  standing: Set<Statement>
  /** By device key, the expulsions that stand against it. The first decides what is kept. */
  against: Map<string, Statement[]>
}

/** Judges the expulsions that one user's devices, and its recovery secret, have signed against its devices. */
export function judgeOwnExpulsions(expulsions: Statement[]): ExpelledDevices {
  const verdict: ExpelledDevices = { standing: new Set(), against: new Map() }
  const ordered = expulsions.toSorted(
    (a, b) => pass(a) - pass(b) || bySeniority(a.signer.device, b.signer.device) || byDate(b, a),
  )
  for (const expulsion of ordered) {
    const [signer, target] = [expulsion.signer.device?.key, expulsion.subject!.device!.key]
    const againstSigner = signer === undefined ? undefined : verdict.against.get(signer)?.[0]
    if (signer === target || againstSigner?.keeps.has(expulsion.id) === false) continue
    verdict.standing.add(expulsion)
    verdict.against.set(target, [...(verdict.against.get(target) ?? []), expulsion])
  }
  return verdict
}

/** The secret is heard first, then seniors against juniors, and last juniors against seniors. */
function pass({ signer, subject }: Statement): number {
  if (signer.device === undefined) return 0
  return bySeniority(signer.device, subject!.device) < 0 ? 1 : 2
}

/** The senior first. A device's date is signed with the recovery secret, so a thief cannot change it. */
export function bySeniority(a: Grantee | undefined, b: Grantee | undefined): number {
  if (a === undefined || b === undefined || a.key === b.key) return 0
  return a.atMs - b.atMs || (a.key < b.key ? -1 : 1)
}
