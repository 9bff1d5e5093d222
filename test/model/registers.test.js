// Checks protocols/registers.pml with spin, which writes a C program, pan, that visits every state of the model.
// It needs the Debian packages spin, gcc and libc6-dev.

import { execFile } from 'node:child_process'
import { copyFileSync, mkdtempSync, readFileSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { expect, test } from 'vitest'

const FILES = ['registers.pml', 'registers-scenarios.pml', 'registers-voting.pml']
const pathOf = (file) => new URL(`../../protocols/${file}`, import.meta.url)
const MEMORY_MB = 4096
const MAX_DEPTH = 10_000

/** With the states that each has. They are in protocols/registers.md too, and fall if a change cuts runs short by mistake. */
const SCENARIOS = {
  SWAPS: 477_506,
  RIVALS: 993_080,
  LATE: 406_887,
  MOVES: 749_604,
  OLD_LEAD: 196_896,
  THERE_AND_BACK: 394_614,
  WIPE: 455_910,
  START: 409_920,
}

/** The flag that takes a rule out, a scenario that passes without the flag, and the check that fails with it. */
const FAULTS = [
  ['PROMISE_TWICE', 'SWAPS', 'notStale'],
  ['ACCEPT_BELOW_PROMISE', 'SWAPS', 'notStale'],
  ['ACCEPT_EARLIER_STEP', 'LATE', 'oneChain'],
  ['IGNORE_LATEST_VOTE', 'RIVALS', 'notStale'],
  ['IGNORE_STEPS', 'SWAPS', 'notStale'],
  ['NO_WRITE_BACK', 'RIVALS', 'oneChain'],
  ['CONFIRM_UNCHECKED', 'OLD_LEAD', 'notStale'],
  ['KEEP_BALLOT_AFTER_FAILURE', 'LATE', 'oneChain'],
  ['REFUSE_AFTER_PROPOSING', 'THERE_AND_BACK', 'refusedHasNoEffect'],
  ['BUILD_ON_END', 'THERE_AND_BACK', 'oneChain'],
  ['NAME_NEXT_EARLY', 'THERE_AND_BACK', 'oneChain'],
  ['ANSWER_OLDER_GROUP', 'THERE_AND_BACK', 'oneNextGroup'],
  ['WIPED_KEEPS_SEAT', 'WIPE', 'notStale'],
  ['START_BY_MAJORITY', 'START', 'oneNextGroup'],
  ['USE_OWN_OFFER', 'START', 'oneFirstGroup'],
]

/** Gives pan's report. Optimizing pays only for a search that goes to the end. */
async function search(flags, optimization, signal) {
  const cwd = mkdtempSync(join(tmpdir(), 'ringstore-model-'))
  const run = async (program, args) => {
    try {
      return (await promisify(execFile)(program, args, { cwd, signal })).stdout
    } catch (error) {
      const advice = error.code === 'ENOENT' ? 'Install the packages spin, gcc and libc6-dev.' : error.stdout
      throw new Error(`${error.message}\n${advice}`, { cause: error })
    }
  }
  try {
    for (const file of FILES) copyFileSync(pathOf(file), join(cwd, file))
    await run('spin', [...flags.map((flag) => `-D${flag}`), '-a', 'registers.pml'])
    // Every step touches shared variables, so partial order reduction would find nothing to leave out.
    await run('gcc', [optimization, '-w', '-DSAFETY', '-DNOREDUCE', `-DMEMLIM=${MEMORY_MB}`, '-o', 'pan', 'pan.c'])
    return await run(join(cwd, 'pan'), [`-m${MAX_DEPTH}`, '-w21', '-n'])
  } finally {
    rmSync(cwd, { recursive: true, force: true })
  }
}

test.for(Object.entries(SCENARIOS))('every run of %s keeps the promises', async ([scenario, states], { signal }) => {
  const report = await search([scenario], '-O1', signal)
  expect(report).toMatch(/, errors: 0$/m)
  // With bitstate or hash-compact storage, pan names its search otherwise.
  expect(report).toMatch(/^Full statespace search for:/m)
  expect(report).toMatch(/assertion violations\s+\+/)
  expect(report).not.toMatch(/search not completed|depth too small|MEMLIM|out of memory/i)
  expect(Number(/depth reached (\d+)/.exec(report)[1])).toBeLessThan(MAX_DEPTH - 1)
  expect(Number(/(\d+) states, stored/.exec(report)[1])).toBe(states)
})

test.for(FAULTS)('with %s, a run of %s breaks %s', async ([fault, scenario, check], { signal }) => {
  expect(SCENARIOS).toHaveProperty(scenario)
  expect(await search([scenario, fault], '-O0', signal)).toContain(`assertion violated ${check} `)
})

test('every flag that the model has is tried', () => {
  const settings = ['LATE_REQUESTS', 'LEARNS', 'WIPES']
  const text = FILES.map((file) => readFileSync(pathOf(file), 'utf8')).join('\n')
  const flags = [...text.matchAll(/(?:^#ifdef |defined\()(\w+)/gm)].map(([, flag]) => flag)
  expect(new Set(flags)).toEqual(new Set([...Object.keys(SCENARIOS), ...FAULTS.map(([fault]) => fault), ...settings]))
})
