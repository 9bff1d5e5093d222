import { expect, test } from 'vitest'
import { LOOPBACK } from '../support/processes.js'
import { addFolder, expectOneRing, expectReadable, openWorkspace } from './support/rings.js'

const CENSUS = ['--expose-gc', '--no-warnings', '--import', new URL('support/census.js', import.meta.url).href]
const WARM_UP_ROUNDS = 3
const ROUNDS = 8

async function censusOf({ process: running }) {
  const number = running.stderr.split(/^census /m).length
  const line = new RegExp(`^census ${number} (.*)\\n`, 'm')
  running.child.kill('SIGUSR2')
  await running.printed('stderr', line)
  return JSON.parse(line.exec(running.stderr)[1])
}

/** Dials and commands leave timeouts that take a few seconds to run out, and those would hide a leak. */
async function censusAtRest(node) {
  let census = { timers: Infinity }
  async function stillFalling() {
    const { timers } = census
    census = await censusOf(node)
    return census.timers < timers
  }
  await expect.poll(stillFalling, { interval: 5000 }).toBe(false)
  return census
}

test('heap, timers and listeners stay flat while nodes come, crash and go', async () => {
  const workspace = openWorkspace()
  const watched = await workspace.folder(workspace.path('node'), { nodeFlags: CENSUS }).start(...LOOPBACK)
  const invite = await watched.text('invite')
  const steady = await workspace.startNode('--join', invite)

  async function churn(rounds) {
    for (let round = 0; round < rounds; round++) {
      const visitor = await workspace.startNode('--join', invite)
      const folder = await addFolder(workspace, watched, 30)
      await visitor.process.kill()
      await Promise.all([expectReadable(watched, folder), visitor.start()])
      await visitor.text('leave')
    }
    await expectOneRing([watched, steady])
  }

  await churn(WARM_UP_ROUNDS)
  // This fills the memory that a holder has of its latest small blocks, which would otherwise pass for a leak.
  await addFolder(workspace, watched, 1000)
  const before = await censusAtRest(watched)
  expect(Math.min(...Object.values(before))).toBeGreaterThan(0)
  await churn(ROUNDS)

  // One timer, listener or pooled buffer left behind by each visitor, connection or command is over these.
  const allowed = { timers: ROUNDS / 2, listeners: ROUNDS / 2, heapBytes: 2 ** 20, bufferBytes: 2 ** 18 }
  async function excess() {
    const after = await censusOf(watched)
    const grown = Object.keys(allowed).filter((name) => after[name] - before[name] > allowed[name])
    return grown.map((name) => `${name} grew from ${before[name]} to ${after[name]}`)
  }
  await expect.poll(async () => String(await excess()), { interval: 2000, timeout: 45_000 }).toBe('')
})
