import type { Health, MemberInfo, ZoneStatus } from './operator-api.ts'

interface Facts {
  members: MemberInfo[]
  replicas: number
  cutOff: boolean
  /** Some full host has nobody to stand in for it. */
  cramped: boolean
  zones: ZoneStatus | undefined
}

/** Says whether all data has its copies. Of several troubles it names the worst. */
export function judge(facts: Facts): Health {
  const reports = facts.members.flatMap(({ report }) => report ?? [])
  const missingEntries = reports.reduce((sum, report) => sum + report.missingEntries, 0)
  const surplusEntries = reports.reduce((sum, report) => sum + report.surplusEntries, 0)
  const counts = { missingEntries, surplusEntries }
  const risk = riskIn(facts, missingEntries)
  if (risk !== undefined) return { state: 'at-risk', summary: risk, ...counts }
  if (missingEntries > 0)
    return {
      state: 'repairing',
      summary: `Repairing: about ${counted(missingEntries, 'copy is', 'copies are')} still to be made.`,
      ...counts,
    }
  if (facts.members.some(({ state, report }) => report !== undefined && (state !== 'settled' || !report.synced)))
    return {
      state: 'repairing',
      summary: 'The ring has changed, and its hosts are comparing what they hold.',
      ...counts,
    }
  if (surplusEntries > 0)
    return {
      state: 'repairing',
      summary: `Repairing: ${counted(surplusEntries, 'copy is', 'copies are')} on the way to the right hosts.`,
      ...counts,
    }

  const lost = facts.members.filter(({ state }) => state === 'lost').length
  const safe = facts.replicas === 1 ? 'its one copy' : `its ${facts.replicas} copies`
  // Nothing is left to count of an entry whose last copy has gone.
  const summary =
    lost < facts.replicas
      ? `All data has ${safe}.`
      : `All data that is left has ${safe}. ${counted(lost, 'host was', 'hosts were')} lost, so "check" what matters.`
  return { state: 'safe', summary, ...counts }
}

function riskIn({ members, replicas, cutOff, cramped, zones }: Facts, missingEntries: number): string | undefined {
  const placed = members.filter(({ state }) => state !== 'lost')
  const answering = placed.filter(({ report }) => report !== undefined)
  const silent = placed.length - answering.length
  if (cutOff)
    return `This node is cut off from most of its ring: ${counted(silent, 'host does', 'hosts do')} not answer.`
  if (silent > 0) {
    const effect =
      silent >= replicas
        ? 'some data may be out of reach'
        : `some data has only ${replicas - silent} of its ${replicas} copies`
    const cure =
      answering.length >= replicas ? 'They are made again after the repair delay.' : 'Bring a host back, or add one.'
    return `${counted(silent, 'host does', 'hosts do')} not answer, so ${effect}. ${cure}`
  }
  if (placed.length < replicas)
    return `The ring has ${counted(placed.length, 'host', 'hosts')}, so data has only ${placed.length} of its ${replicas} copies. Add ${replicas - placed.length} more.`
  if (cramped) {
    const full = counted(placed.filter((member) => member.full).length, 'host is', 'hosts are')
    const effect =
      missingEntries > 0
        ? `about ${counted(missingEntries, 'copy is', 'copies are')} missing, and there is no room to repair that`
        : 'new data may not get all of its copies. None is known to be missing so far'
    return `${full} full, so ${effect}. Remove data, add a host, or raise --capacity.`
  }
  return zones !== undefined && zones.exposed > 0 ? zones.warning : undefined
}

function counted(count: number, one: string, many: string): string {
  return `${count.toLocaleString('en-US')} ${count === 1 ? one : many}`
}
