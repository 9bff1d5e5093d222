import { join } from 'node:path'
import { InvalidInputError, UnavailableError } from '../errors.ts'
import { MINUTE_MS } from '../limits.ts'
import { sleep } from '../time/bell.ts'
import { systemClock } from '../time/clock.ts'
import type { NodeOptions, RingstoreNode } from './api.ts'
import { checkOptions } from '../options.ts'
import { openHome } from './home.ts'
import { startNode } from './standalone.ts'

/** Each node keeps a connection to most others, and one process has only so many. */
const MAX_NODES = 100
const LOOPBACK = '/ip4/127.0.0.1/tcp/0'
const SETTLE_TIMEOUT_MS = 2 * MINUTE_MS

/** The options in which the members of a testnet may differ. */
export type MemberOptions = Pick<NodeOptions, 'zone' | 'capacityBytes'>

/** The options of `createTestnet`. Those that `createNode` has too are given to every node. */
export interface TestnetOptions extends Pick<
  NodeOptions,
  'replicas' | 'repairDelayMs' | 'trashMs' | 'open' | 'addressQuotaBytes' | 'signal'
> {
  /** Each node stores in a numbered folder under this one. By default they store in memory. */
  dataDir?: string
  /** Each node listens on WebSockets too, so that a page can join. */
  webSockets?: boolean
  /** The options of each of the first members, by its place in `nodes`. */
  each?: (index: number) => MemberOptions
}

/** A ring of real nodes in this process. */
export interface Testnet {
  /** Every node that was started, in order. Stopped ones stay in the list. */
  nodes: RingstoreNode[]
  /** Starts one more member, and resolves as soon as it serves. */
  add: (options?: MemberOptions) => Promise<RingstoreNode>
  /** Resolves when each running node has all that it should, and counts exactly the running nodes as live. */
  settled: () => Promise<void>
  /** Stops every node. */
  stop: () => Promise<void>
}

/** Starts a ring of real nodes on loopback, in this process, and resolves once it has settled. */
export async function createTestnet(count: number, given: TestnetOptions = {}): Promise<Testnet> {
  checkOptions('createTestnet', given, 'dataDir webSockets each replicas repairDelayMs trashMs open addressQuotaBytes')
  const { dataDir, webSockets, each, signal, ...settings } = given
  if (!Number.isInteger(count) || count < 1 || count > MAX_NODES) {
    throw new InvalidInputError(`A testnet has from 1 to ${MAX_NODES} nodes, as in createTestnet(5).`)
  }
  const nodes: RingstoreNode[] = []
  const running = (): RingstoreNode[] => nodes.filter(({ libp2p }) => libp2p.status === 'started')
  let started = 0

  async function start(entry: NodeOptions): Promise<RingstoreNode> {
    const options = { ...settings, ...entry, listen: webSockets === true ? [LOOPBACK, `${LOOPBACK}/ws`] : [LOOPBACK] }
    const folder = `${started++}`
    const node = await (dataDir === undefined
      ? startNode(options, { ...(await openHome({})), durable: true })
      : startNode({ ...options, dataDir: join(dataDir, folder) }))
    nodes.push(node)
    return node
  }

  async function add(options?: MemberOptions, signal?: AbortSignal): Promise<RingstoreNode> {
    checkOptions('testnet.add', options, 'zone capacityBytes')
    const [member] = running()
    if (member === undefined) throw new UnavailableError('No node of this testnet is running.')
    return start({ ...options, invite: await member.invite(), signal })
  }

  async function settled(signal?: AbortSignal): Promise<void> {
    for (const deadline = systemClock.now() + SETTLE_TIMEOUT_MS; systemClock.now() < deadline;) {
      const states = await Promise.all(running().map((node) => node.status()))
      // A node that has just settled needs a moment to tell the rest, which the pause gives it.
      await sleep(systemClock, 25, signal)
      if (states.every(({ phase, members }) => phase === 'settled' && members === states.length)) return
    }
    throw new UnavailableError(`The testnet did not settle in ${SETTLE_TIMEOUT_MS / 1000} s.`)
  }

  async function stop(): Promise<void> {
    await Promise.all(nodes.map((node) => node.stop()))
  }

  try {
    await start({ ...each?.(0), found: true, signal })
    while (nodes.length < count) await add(each?.(nodes.length), signal)
    await settled(signal)
  } catch (error) {
    await stop()
    throw error
  }
  return { nodes, add: (options) => add(options), settled: () => settled(), stop }
}
