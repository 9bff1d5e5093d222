import type { Health, HealthWarning } from '../../index.ts'
import type { Finding } from './finding.ts'

const LEVELS: Record<Health['state'], Finding['level']> = {
  safe: 'ok',
  repairing: 'note',
  'at-risk': 'problem',
  lost: 'problem',
}

/** These keep peers from the ring. The other warnings leave it working. */
const PROBLEMS: HealthWarning['kind'][] = ['connections', 'protocol']

/** Data is lost, or short of copies in a way that the ring is not mending by itself. */
export function isInDanger({ state }: Health): boolean {
  return LEVELS[state] === 'problem'
}

export function examineHealth({ state, summary, tooFewHosts, warnings }: Health): Finding[] {
  return [
    // A small ring is its owner's choice, and no fault.
    { level: tooFewHosts ? 'note' : LEVELS[state], text: summary },
    ...warnings.map(({ kind, text, advice }): Finding => ({
      level: PROBLEMS.includes(kind) ? 'problem' : 'note',
      text,
      advice,
    })),
  ]
}
