import { join } from 'node:path'
import type { CallOptions } from '../blocks/api.ts'
import { InvalidInputError, UnavailableError } from '../errors.ts'
import { MINUTE_MS, SECOND_MS } from '../limits.ts'
import type { Health } from '../operate/api.ts'
import { checkOptions, type OptionTable } from '../options.ts'
import { sleep } from '../time/bell.ts'
import { systemClock } from '../time/clock.ts'
import { KeyedQueue } from '../time/keyed-queue.ts'
import type { NodeOptions, RingstoreNode } from './api.ts'
import type { Service } from './service.ts'
import { startNode } from './standalone.ts'
import { homeInMemory, homeOnDisk, type TestnetHome } from './testnet-home.ts'
import { Links } from './testnet-links.ts'
import { stillJoining, stillRepairing } from './testnet-settling.ts'

/** Each node keeps a connection to most others, and one process has only so many. */
const MAX_NODES = 100
const LOOPBACK = '/ip4/127.0.0.1/tcp/0'
/** A test that kills a node should not wait minutes for repair. A busy machine's pauses are still shorter than this. */
const REPAIR_DELAY_MS = 2 * SECOND_MS
/** Whoever sets a longer repair delay means to see the ring without repair, so `settled` does not wait for it. */
const LONGEST_AWAITED_DELAY_MS = 30 * SECOND_MS
const SETTLE_TIMEOUT_MS = 2 * MINUTE_MS
/** A look at repair calls every member, and so is made less often than a look at who has joined. */
const LOOK_EVERY_MS = { joining: 25, repairing: 100 }

/** The options in which the members of a testnet may differ. */
export type MemberOptions = Pick<NodeOptions, 'name' | 'zone' | 'capacityBytes'>

/** The options of `createTestnet`. Those that `createNode` has too are given to every member. */
export interface TestnetOptions extends Pick<
  NodeOptions,
  'replicas' | 'trashMs' | 'open' | 'addressQuotaBytes' | 'signal'
> {
  /** How long a member may be silent before its copies are made again. The default is 2 seconds. */
  repairDelayMs?: number | undefined
  /** Each member stores in a numbered folder under this one. By default they store in memory. */
  dataDir?: string | undefined
  /** Each member listens on WebSockets too, so that a page can join. */
  webSockets?: boolean | undefined
  /** The options of each of the first members, by its place in `nodes`. */
  each?: ((index: number) => MemberOptions) | undefined
}

/** A ring of real nodes in this process. `await using` stops it at the end of the block. */
export interface Testnet extends AsyncDisposable {
  /** Every member that was started, in order. Stopped ones stay in the list, and a restarted one takes its old place. */
  nodes: RingstoreNode[]
  /** Starts one more member, and resolves as soon as it serves. */
  add: (options?: MemberOptions) => Promise<RingstoreNode>
  /** Starts a node that reads and writes, but stores nothing. It is not in `nodes`, and stops with the testnet. */
  client: () => Promise<RingstoreNode>
  /** Cuts a node's connections with no goodbye, and then stops it. */
  kill: (node: RingstoreNode) => Promise<void>
  /** Starts a node again with its identity and data, first stopping it if it runs. Use the result in place of `node`. */
  restart: (node: RingstoreNode) => Promise<RingstoreNode>
  /** Lets nodes reach only those on their own side, in place of any earlier partition. The rest form one more side. */
  partition: (...sides: RingstoreNode[][]) => void
  /** Ends the partition. */
  heal: () => void
  /**
   * Waits until repair has done all that it can: the running members agree on who is live, and every entry has its
   * copies on them. It gives the ring's health, which is `safe` unless too few hosts or too little room remain, or data
   * is lost. In a partition it waits for each side, and gives the health as the largest sees it.
   */
  settled: (options?: CallOptions) => Promise<Health>
  /** Stops every node. */
  stop: () => Promise<void>
}

const MEMBER_OPTIONS: OptionTable<MemberOptions> = { name: 'other', zone: 'other', capacityBytes: 'other' }
const TESTNET_OPTIONS: OptionTable<TestnetOptions> = {
  dataDir: 'other',
  webSockets: 'boolean',
  each: 'other',
  replicas: 'other',
  repairDelayMs: 'other',
  trashMs: 'other',
  open: 'boolean',
  addressQuotaBytes: 'other',
}

/** Starts a ring of real nodes on loopback, in this process, and resolves once it has settled. */
export async function createTestnet(count: number, options: TestnetOptions = {}): Promise<Testnet> {
  checkOptions('createTestnet', options, TESTNET_OPTIONS)
  if (!Number.isInteger(count) || count < 1 || count > MAX_NODES) {
    throw new InvalidInputError(`A testnet has from 1 to ${MAX_NODES} nodes, as in createTestnet(5).`)
  }
  const { each, signal, ...settings } = options
  const ring = new TestRing(settings)
  const stop = (): Promise<void> => ring.stop()
  try {
    await ring.startMember(each?.(0), { found: true, signal })
    while (ring.nodes.length < count) await ring.add(each?.(ring.nodes.length), signal)
    await until(() => stillJoining(ring.nodes), LOOK_EVERY_MS.joining, signal)
  } catch (error) {
    await stop()
    throw error
  }
  return {
    nodes: ring.nodes,
    add: (member) => ring.add(member),
    client: (...given: unknown[]) => ring.client(given),
    kill: (node) => ring.kill(node),
    restart: (node) => ring.restart(node),
    partition: (...sides) => ring.partition(sides),
    heal: () => ring.partition([]),
    settled: (call) => ring.settled(call),
    stop,
    [Symbol.asyncDispose]: stop,
  }
}

/** One member or client, across its restarts. */
interface Participant {
  home: TestnetHome
  /** What each of its runs is started with. */
  options: NodeOptions
  /** Its latest run. */
  node: RingstoreNode
}

class TestRing {
  readonly nodes: RingstoreNode[] = []
  private readonly participants: Participant[] = []
  private readonly links = new Links()
  /** The kills and restarts of one node take turns, as two runs must never share its data. */
  private readonly turns = new KeyedQueue()
  private folders = 0
  private stopped = false

  constructor(private readonly settings: Omit<TestnetOptions, 'each' | 'signal'>) {}

  async startMember(
    own: MemberOptions | undefined,
    entry: NodeOptions,
    inviter?: RingstoreNode,
  ): Promise<RingstoreNode> {
    checkOptions('a member of a testnet', own, MEMBER_OPTIONS)
    const { dataDir, webSockets, repairDelayMs = REPAIR_DELAY_MS, ...shared } = this.settings
    const folder = dataDir === undefined ? undefined : join(dataDir, `${this.folders++}`)
    const listen = webSockets === true ? [LOOPBACK, `${LOOPBACK}/ws`] : [LOOPBACK]
    const home = await (folder === undefined ? homeInMemory('member') : homeOnDisk(folder))
    const node = await this.admit(home, { ...shared, ...own, repairDelayMs, listen, dataDir: folder }, entry, inviter)
    this.nodes.push(node)
    return node
  }

  async add(options?: MemberOptions, signal?: AbortSignal): Promise<RingstoreNode> {
    checkOptions('testnet.add', options, MEMBER_OPTIONS)
    const inviter = this.firstMember()
    return this.startMember(options, { invite: await inviter.invite(), signal }, inviter)
  }

  async client(given: unknown[]): Promise<RingstoreNode> {
    if (given[0] !== undefined)
      throw new InvalidInputError(
        'testnet.client takes no options. For any but a writer, call createNode with an invite.',
      )
    const inviter = this.firstMember()
    const invite = await inviter.invite({ role: 'writer' })
    return this.admit(await homeInMemory('client'), { invite, listen: [] }, {}, inviter)
  }

  async kill(node: RingstoreNode): Promise<void> {
    const participant = this.participantOf(node)
    const { peerId } = participant.home
    await this.turns.run(peerId.toString(), async () => {
      this.links.unplug(peerId)
      this.enforceLinks()
      await participant.node.stop()
    })
  }

  async restart(node: RingstoreNode): Promise<RingstoreNode> {
    const participant = this.participantOf(node)
    const { home, options } = participant
    return this.turns.run(home.peerId.toString(), async () => {
      const place = this.nodes.indexOf(participant.node)
      await participant.node.stop()
      this.links.plugIn(home.peerId)
      // The member that invited a client may be gone by now.
      const bootstrap = this.nodes.filter(isRunning).flatMap(({ libp2p }) => libp2p.getMultiaddrs().map(String))
      participant.node = await this.run(home, { ...options, bootstrap })
      if (place >= 0) this.nodes[place] = participant.node
      return participant.node
    })
  }

  partition(sides: RingstoreNode[][]): void {
    if (!sides.every((side) => Array.isArray(side)))
      throw new InvalidInputError('Each side of a partition is an array of nodes, as in partition([a, b], [c]).')
    const named = sides.map((side) => side.map((node) => this.participantOf(node)))
    const placed = new Set(named.flat())
    if (placed.size < named.flat().length) throw new InvalidInputError('A node can be on only one side of a partition.')
    const rest = this.participants.filter((participant) => !placed.has(participant))
    this.links.split([...named, rest].map((side) => side.map(({ home }) => home.peerId)))
    this.enforceLinks()
  }

  async settled(options?: CallOptions): Promise<Health> {
    checkOptions('testnet.settled', options)
    const awaitsRepairDelay = (this.settings.repairDelayMs ?? REPAIR_DELAY_MS) <= LONGEST_AWAITED_DELAY_MS
    const pending = async (): Promise<string | undefined> => {
      for (const side of this.sides()) {
        const someAway = side.length < this.nodes.length
        const work = await stillRepairing(side, { someAway, awaitsRepairDelay }).catch((error: unknown) => {
          if (side.every(isRunning)) throw error
          return 'a member has just stopped'
        })
        if (work !== undefined) return work
      }
      return undefined
    }
    await until(pending, LOOK_EVERY_MS.repairing, options?.signal)
    return (await this.firstMember().survey(options)).health
  }

  async stop(): Promise<void> {
    this.stopped = true
    await Promise.all(this.participants.map(({ node }) => node.stop()))
  }

  /** `entry` has the options that only the first run takes. */
  private async admit(
    home: TestnetHome,
    options: NodeOptions,
    entry: NodeOptions,
    inviter: RingstoreNode | undefined,
  ): Promise<RingstoreNode> {
    if (inviter !== undefined) this.links.placeBeside(home.peerId, inviter.libp2p.peerId)
    const node = await this.run(home, { ...options, ...entry })
    this.participants.push({ home, options, node })
    return node
  }

  private async run(home: TestnetHome, options: NodeOptions): Promise<RingstoreNode> {
    const node = await startNode(options, { home: await home.open(), connectionGater: this.links.gaterOf(home.peerId) })
    if (!this.stopped) return node
    // The testnet was stopped while this node started. Left running, the node would keep the process alive.
    await node.stop()
    throw new UnavailableError('This testnet has been stopped.')
  }

  /** Finds a node by its peer id, so that a handle from before a restart still works. */
  private participantOf(node: RingstoreNode | undefined): Participant {
    const found = this.participants.find(({ home }) => home.peerId.equals(node?.libp2p?.peerId))
    if (found !== undefined) return found
    throw new InvalidInputError('That is not a node of this testnet. Give one of its nodes, or a result of client().')
  }

  /** The running members that have not been expelled, grouped by who can reach whom, with the largest group first. */
  private sides(): RingstoreNode[][] {
    const running = this.nodes.filter(isRunning)
    const services = running.map(({ libp2p }) => libp2p.services['store'] as Service)
    const members = running.filter(
      ({ libp2p }) => !services.some((each) => each.knowsToBeOut(libp2p.peerId.toString())),
    )
    const sides = Map.groupBy(members, ({ libp2p }) => this.links.sideOf(libp2p.peerId))
    return [...sides.values()].sort((a, b) => b.length - a.length)
  }

  /** The first running member of the largest side. */
  private firstMember(): RingstoreNode {
    if (this.stopped) throw new UnavailableError('This testnet has been stopped.')
    const member = this.sides()[0]?.[0]
    if (member === undefined) throw new UnavailableError('No node of this testnet is running.')
    return member
  }

  private enforceLinks(): void {
    for (const { node } of this.participants) this.links.enforceOn(node.libp2p)
  }
}

function isRunning({ libp2p }: RingstoreNode): boolean {
  return libp2p.status === 'started'
}

/** Waits until `pending` finds nothing twice in a row. Once could be a lull, while news is on its way between nodes. */
async function until(
  pending: () => Promise<string | undefined>,
  everyMs: number,
  signal: AbortSignal | undefined,
): Promise<void> {
  const deadline = systemClock.now() + SETTLE_TIMEOUT_MS
  for (let wasQuiet = false; ;) {
    signal?.throwIfAborted()
    const work = await pending()
    if (work === undefined && wasQuiet) return
    wasQuiet = work === undefined
    if (!wasQuiet && systemClock.now() > deadline)
      throw new UnavailableError(`The testnet did not settle in ${SETTLE_TIMEOUT_MS / SECOND_MS} s: ${work}.`)
    await sleep(systemClock, everyMs, signal)
  }
}
