// An expulsion has to list what stays of all that its target has done, since anything that it leaves out is void. This
// file decides that, and says what it has decided.

import { INVITES, RING } from '../access/log/access-log.ts'
import { hostOf, type Statement } from '../access/log/statement.ts'
import { InvalidInputError } from '../errors.ts'
import { DEFAULT_TRASH_MS } from '../limits.ts'
import { fromHex, toHex } from '../ring/hash.ts'
import { hostsNamed } from '../ring/member.ts'
import { listShares, type Share } from '../spaces/sharing.ts'
import { asObstacle } from '../spaces/space-owner.ts'
import type { OwnSpaces } from '../spaces/spaces.ts'
import type { Expelled, ExpelOptions } from './access-api.ts'
import type { Target } from './expulsion-target.ts'
import { isSince, labelOf, refOf, type RosterParts } from './roster-parts.ts'

const DECISIONS = new Set<Statement['kind']>(['expulsion', 'appointment', 'dismissal', 'replicas', 'purge', 'unpurge'])

export class Review {
  readonly findings: Pick<Expelled, 'letIn' | 'invites' | 'shares' | 'undone'> = {
    letIn: [],
    invites: [],
    shares: [],
    undone: [],
  }
  /** The invites that it came with, and so still has. */
  readonly endedInvites: string[] = []
  private readonly kept = new Set<string>()
  /** Those of the option `keep` that have yet to be found. */
  private readonly unfound: Set<string>

  constructor(
    private readonly parts: RosterParts,
    private readonly target: Target,
    private readonly options: ExpelOptions,
    private readonly nowMs: number,
  ) {
    this.unfound = new Set(options.keep?.map((text) => String(text).trim()))
    this.lookAtInvites()
    this.lookAtAdmissions()
    this.lookAtDecisions()
  }

  keeps(): Uint8Array[] {
    return [...this.kept].map(fromHex)
  }

  checkAllFound(): void {
    const [text] = this.unfound
    if (text !== undefined)
      throw new InvalidInputError(
        `The option "keep" has ${JSON.stringify(text)}, which is no invite, token or host that the node to expel made or let in.`,
      )
  }

  /**
   * Finds the tokens that the target made. A thief may have made any of them, so they end unless they are asked for.
   * Returns the names of other people's spaces, whose tokens it has.
   */
  async lookAtSpaces(spaces: OwnSpaces): Promise<string[]> {
    const { signal, keep = [] } = this.options
    if (this.target.own === undefined) return []
    // The expulsion is urgent, and only what is to be kept has to be found first.
    const unlessKeeping = (error: unknown): [] => {
      if (this.unfound.size > 0 && keep.length > 0) throw error
      asObstacle(error)
      return []
    }
    const all = await spaces.everySpace({ signal, onIncomplete: unlessKeeping }).catch(unlessKeeping)
    const { keychain } = spaces.lists
    for (const { name, space, removed } of all) {
      if (space.owner !== undefined) await this.lookAtCutoffs(space.guard.topics).catch(asObstacle)

      if (removed || space.owner === undefined || space === keychain.home || space === keychain.oldList) continue
      for (const share of await listShares(keychain, space, signal).catch(unlessKeeping)) this.lookAtShare(name, share)
    }
    return all.flatMap(({ name, space }) => (space.owner === undefined ? name : []))
  }

  /** Those from before the theft stay, or whoever it had shut out could write again until they are made anew. */
  private async lookAtCutoffs(topics: string[]): Promise<void> {
    const { exchange, log } = this.parts.access
    await exchange.follow(topics)
    const cutoffs = log.select(topics).filter((statement) => statement.kind === 'cutoff' && this.isTargets(statement))
    if (cutoffs.length === 0) return
    const seenAtMs = await exchange.whenSeen(topics)
    const sinceMs = this.options.sinceMs ?? this.nowMs - DEFAULT_TRASH_MS
    for (const cutoff of cutoffs) if (Math.max(cutoff.atMs, seenAtMs(cutoff)) < sinceMs) this.kept.add(cutoff.id)
  }

  private lookAtShare(space: string, { info, chain }: Share): void {
    // The tokens of the first release are one key, which the device has too.
    if (chain !== undefined && !this.target.devices.includes(chain.device!.key)) return
    const kept = chain !== undefined && this.isAskedFor(info.id)
    if (kept) this.kept.add(chain.grant!.linkId)
    if (kept || info.state === 'valid') this.findings.shares.push({ ...info, space, kept })
  }

  private lookAtInvites(): void {
    const { access, inviteBook } = this.parts
    const listed = new Map(inviteBook?.list().map((info) => [info.id, info]))
    const note = (id: string, kept: boolean): void => {
      const info = listed.get(id)
      if (info !== undefined && (kept || info.state === 'valid')) this.findings.invites.push({ ...info, kept })
      listed.delete(id)
    }
    for (const statement of access.log.about(INVITES).filter((each) => this.isTargets(each))) {
      const { id, revoked } = statement.body.invite!
      const kept = revoked ? access.log.stands(statement) : this.isAskedFor(toHex(id))
      if (kept) this.kept.add(statement.id)
      if (!revoked && (kept || !this.target.invites.includes(toHex(id)))) note(toHex(id), kept)
    }
    for (const id of this.target.invites) {
      // A guest's invite is in a page that anyone can read. A client that asks knows no invites, and cannot end them.
      if (this.target.hosts.length === 0 && (listed.get(id)?.role ?? 'guest') === 'guest') continue
      const kept = this.isAskedFor(id)
      if (!kept) this.endedInvites.push(id)
      note(id, kept)
    }
  }

  /** The hosts that it let in stay, as most are honest and have data. The caller is shown them. */
  private lookAtAdmissions(): void {
    const { parts, target } = this
    const { log, self, identity } = parts.access
    const letIn = new Map<string, boolean>()
    for (const admission of log.about(RING).filter(({ kind }) => kind === 'admission')) {
      const { invite, maker } = admission.body.admission!
      const [host, stands] = [hostOf(admission), log.stands(admission)]
      const byTarget =
        this.isTargets(admission) ||
        target.devices.some((device) => maker !== undefined && toHex(maker).endsWith(device))
      if (!byTarget && !(invite !== undefined && this.endedInvites.includes(toHex(invite)))) continue
      const isOurs = host === self || admission.subject!.user === identity().user
      if (target.hosts.includes(host)) {
        // These tie the host to its users. What it has signed as any of them can stand only if they do.
        if (stands) this.kept.add(admission.id)
        continue
      }
      const asked = [...(this.options.keep ?? [])].filter(
        (text) => hostsNamed([{ host, name: refOf(parts, host).name }], String(text)).length > 0,
      )
      for (const text of asked) this.unfound.delete(String(text).trim())
      const kept =
        asked.length > 0 ||
        log.roster.claim?.keeps.has(admission.id) === true ||
        (stands && (isOurs || !isSince(parts, admission, this.options.sinceMs)))
      if (kept) this.kept.add(admission.id)
      if ((kept || stands) && log.roster.standingOf(host) !== 'expelled')
        letIn.set(host, kept || letIn.get(host) === true)
    }
    this.findings.letIn = [...letIn].map(([host, kept]) => ({ ...refOf(parts, host), kept }))
  }

  /**
   * Its recent decisions as an admin are undone, as they are few and easily made again. Its expulsions stay, since each
   * may keep out another thief. But one that has expelled this very device is a thief itself.
   */
  private lookAtDecisions(): void {
    const { parts, target } = this
    const { log, self, identity } = parts.access
    const users = new Set([
      identity().user,
      ...target.hosts.flatMap((host) => log.roster.admissionsOf(host).map(({ subject }) => subject!.user)),
    ])
    const decisions = [...new Set([...log.about(RING), ...[...users].flatMap((user) => log.about(user))])].filter(
      (statement) => DECISIONS.has(statement.kind) && this.isTargets(statement) && log.stands(statement),
    )
    const isAgainstUs = ({ body, subject }: Statement): boolean =>
      body.expulsion?.hosts.includes(self) === true || subject?.author.device === identity().device
    const recentMs = this.options.sinceMs ?? this.nowMs - DEFAULT_TRASH_MS
    const expulsionsSinceMs = decisions.some(isAgainstUs) ? recentMs : this.options.sinceMs
    for (const decision of decisions) {
      const undone =
        isAgainstUs(decision) || isSince(parts, decision, decision.kind === 'expulsion' ? expulsionsSinceMs : recentMs)
      // When in doubt, data stays. A purge of any age may be a thief's, and still be waiting out a long trash period.
      if (decision.kind === 'purge' || (undone && decision.kind !== 'unpurge'))
        this.findings.undone.push(this.describe(decision))
      else this.kept.add(decision.id)
    }
  }

  private describe({ body, subject }: Statement): string {
    const { expulsion, appointment, replicas, purge } = body
    const short = (key: Uint8Array): string => toHex(key).slice(0, 16)
    if (expulsion !== undefined) {
      const hosts = expulsion.hosts.map((host) => labelOf(this.parts, host))
      return `the expulsion of ${hosts.join(', ') || `the device ${subject?.author.device.slice(0, 16)}`}`
    }
    if (appointment !== undefined) return `making the user ${short(appointment)} an admin`
    if (purge !== undefined) return `the removal of what the user ${short(purge.user)} had stored`
    return replicas === undefined ? 'the removal of an admin' : `raising the number of copies to ${replicas}`
  }

  private isTargets({ signer }: Statement): boolean {
    return signer.device !== undefined && this.target.devices.includes(signer.device.key)
  }

  /** Whether the option `keep` names this id, by at least its first 4 digits. */
  private isAskedFor(id: string): boolean {
    const texts = (this.options.keep ?? [])
      .map((text) => String(text).trim())
      .filter((text) => text.length >= 4 && id.startsWith(text.toLowerCase()))
    for (const text of texts) this.unfound.delete(text)
    return texts.length > 0
  }
}
