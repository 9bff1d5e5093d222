import { signStatement, type StatementBody } from '../../access/log/statement.ts'
import type { SpaceKeys } from '../../access/space-keys.ts'
import { idOf } from '../../dhash/entry.ts'
import { PUT } from '../../dhash/methods.ts'
import { SECOND_MS } from '../../limits.ts'
import { READ_LOG, WRITE_LOG } from '../../membership/log-methods.ts'
import { UnreachableError, type Method } from '../../net/rpc.ts'
import { authorOf } from '../../records/authority.ts'
import { openRecord, recordKey, type OpenedRecord } from '../../records/kind.ts'
import { RecordState } from '../../records/pb/records.ts'
import { fromHex, sha256 } from '../../ring/hash.ts'
import type { Host } from '../../ring/member.ts'
import type { Key } from '../../storage/engine.ts'
import { sample } from '../../time/clock.ts'
import type { Faults } from '../faults.ts'
import type { Machine, Process } from '../machine.ts'
import type { World } from '../world.ts'
import { Forgeries, someDateMs } from './forgeries.ts'
import type { Truth } from './truth.ts'

const MAX_ACCOMPLICES = 2
const RECORDS_AT_ONCE = 3
const RECONNECTING_MS = 10 * SECOND_MS
const UNWELCOME = new Set(['expulsion', 'revocation', 'cutoff'])
/** A host that is out may learn why, and may hand over the statement that overrules that. */
const OPEN_TO_OUTSIDERS = new Set<object>([READ_LOG, WRITE_LOG])

/** The keys with which a thief can sign in a record's space, once it has been shut out of that. */
export type ForgingKeys = (record: OpenedRecord) => SpaceKeys | undefined

/** The machines that run altered code. They share all that they have, and see what every honest disk holds. */
export class Gang {
  readonly counts = { accomplices: 0, counterExpulsions: 0 }
  readonly forgeries: Forgeries
  private readonly lastCutOffAt = new Map<Host, number>()

  constructor(
    private readonly world: World,
    private readonly faults: Faults,
    private readonly truth: Truth,
  ) {
    this.forgeries = new Forgeries(world.timeline)
  }

  /** Restarts a machine with the altered code. */
  takeOver(machine: Machine): void {
    this.world.note(`${machine.host} is in a thief's hands`)
    machine.loyalty = 'rogue'
    this.faults.outage(machine, 1)
  }

  /**
   * Makes a process deaf to the news that anyone has been shut out, so that it goes on serving, inviting and passing on
   * its own statements. It backdates those, and keeps the forgeries on its disk beside what they would replace.
   */
  alter({ access: { log, exchange }, recordKind, endpoint }: Process): void {
    const { forgeries } = this
    const [add, merge] = [log.add.bind(log), recordKind.merge.bind(recordKind)]
    log.add = (statements, options) =>
      add(
        statements.filter(({ kind }) => !UNWELCOME.has(kind)),
        options,
      )
    // Its disk still has such news from before, which is saved again with the rest.
    log.seenAtMs = () => 0
    exchange.sign = (signer, body) => signStatement(signer, someDateMs(this.world.timeline), body)
    recordKind.merge = (a, b) => forgeries.replace(merge(forgeries.replace(a), forgeries.replace(b)), forgeries.in(a))
    // A client keeps no log, so one that hears only from thieves cannot know of a cutoff. Nothing is promised to it.
    const answer = endpoint.answer.bind(endpoint)
    endpoint.answer = (method, request, caller) =>
      forgeries.count > 0 && method.lane === 'data' && caller.role !== 'member' && this.mayBeCutOff(caller.host)
        ? Promise.reject(new UnreachableError('serves nothing'))
        : answer(method, request, caller)
  }

  /**
   * Tests the promise that a forgery gets nowhere. Whatever an honest process reads, lists or syncs passes through
   * `inForce`, and whatever it stores through `merge`. Also tests that it serves no host that it knows to be out.
   */
  watch({ host }: Machine, { recordKind, endpoint, access }: Process): void {
    const [inForce, merge] = [recordKind.inForce!.bind(recordKind), recordKind.merge.bind(recordKind)]
    const checked = <State extends Uint8Array | undefined>(state: State): State => {
      const [forgery] = state === undefined || this.forgeries.count === 0 ? [] : this.forgeries.in(state)
      if (forgery === undefined) return state
      const signer = this.world.machines.find(({ identity }) => identity?.device === authorOf(forgery)!.device)!
      this.world.violate(`${host} has accepted a version that ${signer.host} signed after it was shut out`)
      return state
    }
    recordKind.inForce = (state) => checked(inForce(state))
    recordKind.merge = (a, b) => checked(merge(a, b))

    const answer = endpoint.answer.bind(endpoint)
    endpoint.answer = async (method, request, caller) => {
      const isOut = (): boolean => caller.role === 'member' && access.doorkeeper.isOut(caller.host)
      const wasOut = !OPEN_TO_OUTSIDERS.has(method) && isOut()
      const reply = await answer(method, request, caller)
      if (wasOut && isOut()) this.world.violate(`${host} has served ${caller.host}, which is off its roster`)
      return reply
    }
  }

  /** Has a host invite a new one, of another user, and let it in. */
  recruit(sponsor: Machine): void {
    if (sponsor.client || this.counts.accomplices >= MAX_ACCOMPLICES) return
    this.counts.accomplices++
    const accomplice = this.world.add()
    Object.assign(accomplice, { loyalty: 'rogue', secret: sha256(accomplice.host), sponsor })
    this.world.note(`${sponsor.host} invites the accomplice ${accomplice.host}`)
    this.faults.start(accomplice)
  }

  /** Expels some honest machines, and makes the users of the gang's other machines admins, who may then do the same. */
  async strikeBack(thief: Machine): Promise<void> {
    const { timeline, machines } = this.world
    const own = thief.identity!
    const known = machines.filter(({ identity, retired }) => identity !== undefined && !retired)
    const honest = known.filter(({ loyalty }) => loyalty === 'honest')
    const targets = sample(timeline, honest, timeline.between(1, honest.length))
    const expulsions = targets.map(({ host, client, identity }) => ({
      expulsion: {
        ownDevice: identity!.user === own.user ? identity!.chain.bytes : undefined,
        hosts: client ? [] : [host],
        devices: [fromHex(identity!.device)],
        invites: [],
      },
    }))
    const allies = known.filter(({ loyalty, identity }) => loyalty === 'rogue' && identity!.user !== own.user)
    const bodies: StatementBody[] = [
      ...expulsions,
      ...allies.map(({ identity }) => ({ appointment: fromHex(identity!.user) })),
    ]
    const statements = await Promise.all(bodies.map((body) => signStatement(own, someDateMs(timeline), body)))
    this.counts.counterExpulsions += targets.length
    this.world.note(`${thief.host} expels [${targets.map(({ host }) => host).join(', ')}]`)
    this.tellAll(WRITE_LOG, { statements: statements.map(({ bytes }) => bytes) })
  }

  /** Signs a statement about a space, as a device that once owned it, and sends it to every host. */
  async meddle(keys: SpaceKeys, body: StatementBody): Promise<void> {
    const { bytes } = await signStatement(keys.signer(), someDateMs(this.world.timeline), body)
    this.tellAll(WRITE_LOG, { statements: [bytes] })
  }

  /** Forges versions of a few records. Each is put to every host, and planted where sync and readers will find it. */
  async forge(keysFor: ForgingKeys): Promise<void> {
    const { timeline, ledger, machines, onError } = this.world
    const forgeable: { key: Key; record: OpenedRecord; keys: SpaceKeys }[] = []
    const held = [...ledger.entries()].filter(([key, { on }]) => on.size > 0 && key === recordKey(idOf(key)))
    for (const [key, { on }] of sample(timeline, held, held.length)) {
      const { state } = (await machines.find(({ host }) => on.has(host))!.drive.engine.head(key))!
      const record = openRecord(state)
      const keys = keysFor(record)
      if (keys !== undefined && forgeable.push({ key, record, keys }) === RECORDS_AT_ONCE) break
    }
    for (const { key, record, keys } of forgeable) {
      const versions = [await this.forgeries.forge(keys, record)]
      const state = RecordState.encode({ ...record, versions })
      const manner = { scopeDigest: 0, anywhere: true, replacing: false, frees: true }
      this.tellAll(PUT, { key: fromHex(key), state, body: new Uint8Array(0), ...manner })
      for (const { process } of this.running())
        process!.replicator?.holdings.rewrite(key, (own) => this.forgeries.replace(own, versions)).catch(onError)
    }
  }

  /** Call it often. A client goes by what it last heard, so it can be misled for a moment after its links are back. */
  noteCutOffClients(): void {
    for (const { host, client } of this.world.machines)
      if (client && this.isCutOff(host)) this.lastCutOffAt.set(host, this.world.timeline.now())
  }

  private mayBeCutOff(client: Host): boolean {
    const sinceMs = this.world.timeline.now() - (this.lastCutOffAt.get(client) ?? -Infinity)
    return sinceMs < RECONNECTING_MS || this.isCutOff(client)
  }

  private isCutOff(client: Host): boolean {
    const { network, machines } = this.world
    const isReached = ({ host, awake }: Machine): boolean =>
      awake && !network.blocked(client, host) && !network.blocked(host, client)
    const hosts = machines.filter((machine) => !machine.client && machine.loyalty !== 'rogue' && !machine.retired)
    return network.lossRate > 0 || !hosts.every(isReached)
  }

  private running(): Machine[] {
    return this.world.machines.filter(({ loyalty, awake }) => loyalty === 'rogue' && awake)
  }

  /** Sends a request to every honest host, from one of the gang's machines, and from any that is still on the roster. */
  private tellAll<Request, Reply>(method: Method<Request, Reply>, request: Request): void {
    const { timeline, onError } = this.world
    const running = this.running()
    const insider = running.find(({ host }) => this.truth.log.roster.standingOf(host) === 'member')
    for (const sender of new Set([timeline.pick(running), insider])) {
      for (const { process } of this.world.members())
        sender?.process!.endpoint.call(process!.chord.self!, method, request).catch(onError)
    }
  }
}
