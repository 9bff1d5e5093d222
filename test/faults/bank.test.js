// Bank transfers from three client processes, while hosts and a client are killed and the network is split.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { createInterface } from 'node:readline'
import { fileURLToPath } from 'node:url'
import { expect, onTestFinished, test } from 'vitest'
import { COMPILE_CACHE } from '../support/processes.js'
import { openNetwork, partition } from './support/namespaces.js'
import { expectOneRing, openWorkspace, QUICK_REPAIR } from './support/rings.js'

const TELLER = fileURLToPath(new URL('support/teller.js', import.meta.url))
const BANK = { accounts: 5, openingBalance: 100 }

/** Starts a teller on a machine of the test's network. `events` has all that it has printed. */
function startTeller({ launcher }, invite) {
  const [program, ...rest] = [...launcher, process.execPath, TELLER, JSON.stringify({ invite, ...BANK })]
  const env = { ...process.env, NODE_COMPILE_CACHE: COMPILE_CACHE }
  const child = spawn(program, rest, { env, stdio: ['pipe', 'pipe', 'inherit'] })
  const teller = { child, events: [], ended: once(child, 'close') }
  createInterface(child.stdout).on('line', (line) => teller.events.push(JSON.parse(line)))
  onTestFinished(() => void child.kill('SIGKILL'))
  return teller
}

function ofType(events, ...types) {
  return events.filter(({ type }) => types.includes(type))
}

/** Waits until each teller has printed this many more events of these types. */
async function expectMore(tellers, count, ...types) {
  const counts = () => tellers.map(({ events }) => ofType(events, ...types).length)
  const before = counts()
  const fewest = () => Math.min(...counts().map((now, index) => now - before[index]))
  await expect.poll(fewest, { interval: 20 }).toBeGreaterThanOrEqual(count)
}

const expectProgress = (tellers) => expectMore(tellers, 5, 'done')

test('transfers keep the total, and each is applied exactly once, through kills and a partition', async () => {
  const workspace = openWorkspace()
  const machines = await openNetwork(7)
  const [hosts, desks] = [machines.slice(0, 4), machines.slice(4)]
  const nodes = hosts.map(({ launcher }) => workspace.folder(workspace.path('node'), { launcher }))
  await nodes[0].start(...QUICK_REPAIR)
  const [invite, writer] = await Promise.all([nodes[0].text('invite'), nodes[0].text('invite', '--role', 'writer')])
  // The bank opens while the other hosts are still joining.
  const tellers = desks.map((desk) => startTeller(desk, writer))
  await Promise.all(nodes.slice(1).map((node) => node.start('--join', invite)))
  await expectOneRing(nodes)
  const peerIds = nodes.map((node) => /12D3\w+/.exec(node.process.stdout)[0])
  const leader = () => peerIds.indexOf(ofType(tellers[0].events, 'done').at(-1).coordinator)
  await expectProgress(tellers)

  // The host that leads the transactions dies, and so does a client, which may have its turn.
  const victim = nodes[leader()]
  await victim.process.kill()
  await expectProgress(tellers)
  const killed = tellers.pop()
  killed.child.kill('SIGKILL')
  await expectProgress(tellers)
  tellers.push(startTeller(desks[2], writer))
  await victim.start()
  await expectOneRing(nodes)

  // The leading host is cut off together with a client that uses it.
  const [stranded, ...others] = tellers
  const small = [hosts[leader()], desks[0]]
  const heal = await partition(
    small,
    machines.filter((machine) => !small.includes(machine)),
  )
  const cutAt = stranded.events.length
  await Promise.all([expectProgress(others), expectMore([stranded], 1, 'unavailable', 'unknown')])
  // Its first transfer since then may have been agreed just before the cut.
  expect(ofType(stranded.events.slice(cutAt), 'done', 'declined').length).toBeLessThanOrEqual(1)
  await heal()
  await expectProgress(tellers)

  // Every host dies at once, so what has been acknowledged has to come from the disks.
  await Promise.all(nodes.map((node) => node.process.kill()))
  await Promise.all(nodes.map((node) => node.start()))
  await expectProgress(tellers)

  // They stop one by one, so the last one's books are final.
  for (const { child, ended } of tellers) {
    child.stdin.end()
    expect(await ended).toEqual([0, null])
  }
  const events = [killed, ...tellers].flatMap((teller) => teller.events)
  const keepsTotal = ({ balances, concurrent }) =>
    !concurrent &&
    balances.every((balance) => balance >= 0) &&
    balances.reduce((sum, balance) => sum + balance) === BANK.accounts * BANK.openingBalance
  expect(ofType(events, 'read').filter((read) => !keepsTotal(read))).toEqual([])

  const { balances, ledger } = ofType(events, 'books').at(-1)
  ledger.sort((a, b) => a.serial - b.serial)
  expect(ledger.map(({ serial }) => serial)).toEqual([...ledger.keys()])
  const replayed = Array.from({ length: BANK.accounts }, () => BANK.openingBalance)
  for (const { from, to, amount } of ledger) {
    replayed[from] -= amount
    replayed[to] += amount
  }
  expect(balances).toEqual(replayed)

  // The ledger has just the acknowledged transfers, and perhaps the one that the killed client was making.
  const acknowledged = ofType(events, 'done').sort((a, b) => a.serial - b.serial)
  const last = killed.events.findLast(({ type }) => type !== 'read')
  const unanswered = ['begun', 'unknown'].includes(last.type) ? last.id : undefined
  const entryOf = ({ id, serial }) => `${serial} ${id}`
  expect(ledger.filter(({ id }) => id !== unanswered).map(entryOf)).toEqual(acknowledged.map(entryOf))
  expect(ledger.filter(({ id }) => id === unanswered).length).toBeLessThanOrEqual(1)
})
