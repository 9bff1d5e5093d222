// Three things that must not race: a counter, a unique name and a job queue. Run it with `npm run example`.
import assert from 'node:assert/strict'
import { setTimeout as sleep } from 'node:timers/promises'
import { OutcomeUnknownError, UnavailableError } from 'ringstore'
import { createTestnet } from 'ringstore/testnet'

const TRIES = 10
/** How long a worker may keep a job. Make it well above the longest job, and the differences between workers' clocks. */
const LEASE_MS = 2000

/**
 * Runs a transaction, and waits out a short outage. `work` may run several times, so it only reads and writes `tx`.
 * If this gives up with an `OutcomeUnknownError`, the caller can still find out later, with that error's `retry()`.
 */
async function transact(table, work) {
  let attempt = () => table.transaction(work)
  for (let tries = 1; ; tries++) {
    try {
      return await attempt()
    } catch (error) {
      // It may have committed. A new transaction could apply it a second time, and `retry` never does.
      if (error instanceof OutcomeUnknownError) attempt = error.retry
      else if (!(error instanceof UnavailableError)) throw error
      if (tries === TRIES) throw error
      await sleep(tries * 200)
    }
  }
}

/** A counter. No two callers get the same number, and none is skipped. */
function nextNumber(counters, name) {
  return transact(counters, async (tx) => {
    const number = ((await tx.get(name)) ?? 0) + 1
    tx.put(name, number)
    return number
  })
}

/** A unique name. It says whether the user has the name now, so a user who asks twice gets the same answer. */
function claimName(names, name, user) {
  const key = name.normalize('NFKC').toLowerCase()
  return transact(names, async (tx) => {
    const owner = await tx.get(key)
    if (owner === undefined) tx.put(key, user)
    return owner === undefined || owner === user
  })
}

/** A job queue. Nobody else writes a new key, so adding a job needs no transaction. */
function addJob(queue, input) {
  return queue.put(`job/${Date.now()}-${crypto.randomUUID()}`, { input, claims: 0, leaseEndsAtMs: 0 })
}

/** Takes the oldest job that is free, or whose worker has kept it too long, and may have died. */
function claimJob(queue) {
  return transact(queue, async (tx) => {
    for await (const { key, value } of tx.range({ prefix: 'job/' })) {
      if (value.leaseEndsAtMs > Date.now()) continue
      const job = { ...value, claims: value.claims + 1, leaseEndsAtMs: Date.now() + LEASE_MS }
      tx.put(key, job)
      return { key, ...job }
    }
    return undefined
  })
}

/** Stores the result, unless the job has been claimed again since. So a worker that was only slow does no harm. */
function finishJob(queue, { key, claims }, result) {
  return transact(queue, async (tx) => {
    if ((await tx.get(key))?.claims !== claims) return false
    tx.delete(key)
    tx.put(key.replace('job/', 'result/'), result)
    return true
  })
}

/**
 * Works until the queue is empty, and returns how many jobs it has finished. Each result is stored once. But a job whose
 * worker dies is run again, so whatever else `run` does, such as sending mail, has to be safe to repeat.
 */
async function runWorker(queue, run) {
  let finished = 0
  while ((await queue.count({ prefix: 'job/' })) > 0) {
    const job = await claimJob(queue)
    if (job === undefined) await sleep(200)
    else if (await finishJob(queue, job, await run(job.input))) finished++
  }
  return finished
}

// Three clients use all of that at once. In real use each is a process of its own, made by `createNode({ invite })`.
const ring = await createTestnet(3)
const clients = await Promise.all([ring.client(), ring.client(), ring.client()])
const onEach = (name) => Promise.all(clients.map(({ tables }) => tables.open(name, { codec: 'json' })))

const counters = await onEach('counters')
const numbers = await Promise.all([...counters, ...counters].map((table) => nextNumber(table, 'invoice')))
console.log(`Six invoices at once got the numbers ${numbers.join(', ')}.`)
assert.deepEqual(new Set(numbers), new Set([1, 2, 3, 4, 5, 6]))

const names = await onEach('names')
const granted = await Promise.all(['Ada', 'ada', 'ADA'].map((name, user) => claimName(names[user], name, user)))
console.log(`Three users asked for the name "ada", and user ${granted.indexOf(true)} got it.`)
assert.equal(granted.filter(Boolean).length, 1)

const [doomed, ...queues] = await onEach('queue')
const inputs = Array.from({ length: 15 }, (_, index) => index)
await Promise.all(inputs.map((input) => addJob(doomed, input)))
// One worker dies with a job in hand, and so does one of the hosts.
const dropped = await claimJob(doomed)
await Promise.all([ring.kill(clients[0]), ring.kill(ring.nodes[0])])
const [first, second] = await Promise.all(queues.map((queue) => runWorker(queue, (input) => input * input)))
console.log(`A worker died with job ${dropped.input}. The other two finished ${first} and ${second} of the 15 jobs.`)
assert.equal(first + second, inputs.length)
const results = await Array.fromAsync(queues[0].range({ prefix: 'result/' }), ({ value }) => value)
assert.deepEqual(new Set(results), new Set(inputs.map((input) => input * input)))

await ring.stop()
