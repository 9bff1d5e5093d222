// A client process that moves money between accounts until its stdin closes, and then prints the whole table.
// Each line that it prints is one event, as JSON. Writes to a pipe are synchronous, so `kill -9` loses none.
import { randomInt, randomUUID } from 'node:crypto'
import { setTimeout as sleep } from 'node:timers/promises'
import { createNode, OutcomeUnknownError, UnavailableError } from '../../../dist/index.js'
import { Turn } from '../../../dist/registers/turn.js'

const { invite, accounts, openingBalance } = JSON.parse(process.argv[2])
const say = (event) => console.log(JSON.stringify(event))
class Overdraft extends Error {}

// The test aims its faults at the host that leads the transactions, which the API does not tell.
let coordinator
const take = Turn.take.bind(Turn)
Turn.take = async (...given) => {
  const turn = await take(...given)
  coordinator = turn.coordinator.host
  return turn
}

let isOpen = true
process.stdin.on('end', () => (isOpen = false)).resume()
const node = await createNode({ invite, listen: [] })
const bank = await node.tables.open('bank', { codec: 'json' })

/** Reads every account, and reports what it has seen. An account has no row until its first transfer. */
async function audit(reader) {
  const rows = await Array.fromAsync(reader.range({ prefix: 'account/' }))
  const balances = Array.from({ length: accounts }, () => openingBalance)
  for (const { key, value } of rows) balances[key.split('/')[1]] = value
  say({ type: 'read', balances, concurrent: rows.some(({ values }) => values.length > 1) })
  return balances
}

async function transfer() {
  const [id, from, amount] = [randomUUID(), randomInt(accounts), randomInt(1, openingBalance)]
  const to = (from + randomInt(1, accounts)) % accounts
  let attempt = () =>
    bank.transaction(async (tx) => {
      const balances = await audit(tx)
      if (balances[from] < amount) throw new Overdraft()
      const serial = await tx.count({ prefix: 'transfer/' })
      tx.put(`account/${from}`, balances[from] - amount)
      tx.put(`account/${to}`, balances[to] + amount)
      // A transfer that was applied twice would have two rows.
      tx.put(`transfer/${id}/${serial}`, { id, serial, from, to, amount })
      return serial
    })
  say({ type: 'begun', id })
  for (;;) {
    try {
      return say({ type: 'done', id, serial: await attempt(), coordinator })
    } catch (error) {
      if (error instanceof Overdraft) return say({ type: 'declined', id })
      if (error instanceof UnavailableError) return say({ type: 'unavailable', id })
      if (!(error instanceof OutcomeUnknownError)) throw error
      say({ type: 'unknown', id })
      attempt = error.retry
    }
  }
}

async function auditOutsideTransactions() {
  await audit(bank).catch((error) => {
    if (!(error instanceof UnavailableError)) throw error
  })
  await sleep(250)
}

async function repeat(step) {
  for (;;)
    if (isOpen) await step()
    else return
}

await Promise.all([repeat(transfer), repeat(auditOutsideTransactions)])
const books = await bank.transaction(async (tx) => ({
  balances: await audit(tx),
  ledger: await Array.fromAsync(tx.range({ prefix: 'transfer/' }), ({ value }) => value),
}))
say({ type: 'books', ...books })
await node.stop()
