import { DAY_MS, MINUTE_MS } from '../limits.ts'
import { describeProtocol } from '../net/protocol.ts'
import { hostLabel } from '../ring/member.ts'
import { WRONG_CLOCK_MS } from '../time/limits.ts'
import { counted } from '../words.ts'
import type { HealthWarning, MemberInfo, NodeCondition } from './api.ts'

type Subject = Pick<MemberInfo, 'peerId' | 'name' | 'self'>

function whoIs({ peerId, name, self }: Subject): string {
  return self ? 'This node' : `Host ${hostLabel({ host: peerId, name })}`
}

/** What is wrong with one node, by its own account. */
export function warningsOfNode(node: Subject, condition: NodeCondition): HealthWarning[] {
  const { damagedCopies, indexRebuilds, indexUnrepaired, clockOffsetMs, backgroundErrors, lastError } = condition
  const { peerId } = node
  const who = whoIs(node)
  const warnings: HealthWarning[] = []
  const warn = (kind: HealthWarning['kind'], text: string, advice: string): void =>
    void warnings.push({ kind, peerId, text: `${who} ${text}`, advice })

  const checkDisk = 'Check its disk. The ring fetches again whatever another host has.'
  if (indexUnrepaired)
    warn('damage', 'has a damaged index, and could not rebuild it.', 'Free some room on its disk, and check the disk.')
  else if (indexRebuilds > 0)
    warn('damage', `has rebuilt a damaged index ${counted(indexRebuilds, 'time')} since it started.`, checkDisk)
  if (damagedCopies > 0)
    warn('damage', `has found ${counted(damagedCopies, 'copy', 'copies')} damaged or gone since it started.`, checkDisk)
  if (Math.abs(clockOffsetMs) > WRONG_CLOCK_MS) {
    const off = `${duration(Math.abs(clockOffsetMs))} ${clockOffsetMs > 0 ? 'ahead of' : 'behind'}`
    warn('clock', `has a clock that is ${off} the ring's.`, "Set its clock. It uses the ring's time meanwhile.")
  }
  if (condition.nearConnectionLimit) {
    const advice = 'Spread busy clients over more members, or in an embedded node raise the limit of libp2p.'
    warn('connections', 'is using over 80% of the connections that it may have, and will soon refuse peers.', advice)
  }
  if (backgroundErrors > 0) {
    const last = lastError === undefined ? '' : ` The last was "${lastError}".`
    const text = `has had ${counted(backgroundErrors, 'error')} in background work since it started.${last}`
    warn('errors', text, 'Its log has them.')
  }
  return warnings
}

/** What is wrong with one host, by its own account and by its version. */
export function warningsOfMember(member: MemberInfo): HealthWarning[] {
  const { peerId, report, lacks, otherProtocol } = member
  const warnings = report === undefined ? [] : warningsOfNode(member, report)
  const who = whoIs(member)
  if (otherProtocol !== undefined) {
    const advice = 'Do not "forget" it: it is running, and has its data.'
    warnings.push({ kind: 'protocol', peerId, text: `${who} ${describeProtocol(otherProtocol)}.`, advice })
  } else if (lacks.length > 0) {
    const text = `${who} runs an older Ringstore, which lacks ${lacks.join(', ')}.`
    warnings.push({ kind: 'version', peerId, text, advice: 'Upgrade it. A feature starts once every member has it.' })
  }
  return warnings
}

function duration(ms: number): string {
  if (ms >= 2 * DAY_MS) return counted(Math.round(ms / DAY_MS), 'day')
  if (ms >= 120 * MINUTE_MS) return counted(Math.round(ms / (60 * MINUTE_MS)), 'hour')
  return counted(Math.round(ms / MINUTE_MS), 'minute')
}
