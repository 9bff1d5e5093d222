import { messageOf } from '../errors.ts'
import type { Health, MemberInfo, Ringstore } from '../index.ts'
import { SURVEYS } from './limits.ts'

export interface PolledSurvey {
  members: MemberInfo[]
  health: Health | { state: 'unknown'; summary: string }
  /** How long to wait before the ring is surveyed again. */
  nextMs: number
}

/** A survey for a page that is polled. A guest may not survey, and still has a page, so a failure is part of the answer. */
export async function pollSurvey(node: Ringstore): Promise<PolledSurvey> {
  const { members, health } = await node.survey().catch((error: unknown) => {
    return { members: [], health: { state: 'unknown' as const, summary: messageOf(error) } }
  })
  return { members, health, nextMs: surveyGapMs(members.length) }
}

export function surveyGapMs(hosts: number): number {
  return Math.max(SURVEYS.leastGapMs, hosts * SURVEYS.gapPerHostMs)
}
