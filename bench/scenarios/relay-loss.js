// Two public members relay for two behind symmetric NATs. One is killed, and the clock runs until all is well again.
import { setTimeout as sleep } from 'node:timers/promises'
import { Internet } from '../../test/nat/support/internet.js'
import { startNode, untilSettled } from '../harness/cli.js'
import { checkHash, contentOf, hashOf, MiB } from '../harness/content.js'
import { inTurns } from '../harness/load.js'

const MAX_SECONDS = 15
const TIMEOUT_MS = 60_000
const POLL_MS = 100

export const needsRoot = 'It builds NATs from network namespaces, so it needs Linux, root, iproute2 and nftables.'

export async function relayLoss({ workspace, repeats, small }) {
  if (process.getuid?.() !== 0) throw new Error(needsRoot)
  const file = { seed: 'relayed', sizeBytes: (small ? 1 : 8) * MiB }
  const killed = async ({ node }) => process.kill(node.pid, 'SIGKILL')
  const unplugged = ({ host }) => host.run('ip', 'link', 'set', 'wan', 'down')
  const results = await inTurns(
    repeats,
    () => secondsToRecover(workspace, file, killed),
    () => secondsToRecover(workspace, file, unplugged),
  )
  return ['is killed', 'falls silent'].map((fate, index) => ({
    work: `members behind NATs recover when their relay ${fate}`,
    unit: 's',
    ours: results[index],
    max: MAX_SECONDS,
  }))
}

/** Recovered: neither hidden member names the dead relay, and what one adds reaches the other and is read back there. */
async function secondsToRecover(workspace, file, fail) {
  const internet = new Internet()
  const nodes = []
  try {
    const hosts = [await internet.publicHost(), await internet.publicHost()]
    hosts.push(...(await internet.behind('symmetric')), ...(await internet.behind('symmetric')))
    const start = async ({ launcher }, invite) => nodes.push(await startNode(workspace, invite, [], launcher))
    await start(hosts[0])
    const invite = await nodes[0].ask(['invite'])
    // With one relay at first, the hidden members' circuit is sure to go through the one that fails.
    for (const host of hosts.slice(2)) await start(host, invite)
    const hidden = nodes.slice(1)
    await untilReach(hidden, ({ relays, connections }) => relays.length === 1 && connections.relayed === 1)
    await start(hosts[1], invite)
    await untilReach(hidden, ({ relays }) => relays.length === 2)
    await untilSettled(nodes)

    const began = performance.now()
    await fail({ node: nodes[0], host: hosts[0] })
    await untilReach(hidden, ({ relays }) => relays.length === 1)
    await untilReach(hidden, ({ connections }) => connections.relayed >= 1)
    const cid = await hidden[0].ask(['add', '-', '--min-copies', '3'], contentOf(file))
    const { output } = await hidden[1].run(['cat', cid], { read: hashOf })
    const seconds = (performance.now() - began) / 1000
    checkHash('The other hidden member', output, await hashOf(contentOf(file)))
    return seconds
  } finally {
    await Promise.allSettled(nodes.map((node) => node.stop()))
    await internet.close()
  }
}

async function untilReach(nodes, holds) {
  const deadline = performance.now() + TIMEOUT_MS
  for (const node of nodes) {
    for (;;) {
      const { reach } = JSON.parse(await node.ask(['status', '--json']))
      if (holds(reach)) break
      if (performance.now() > deadline) throw new Error(`A hidden member stays at ${JSON.stringify(reach)}`)
      await sleep(POLL_MS)
    }
  }
}
