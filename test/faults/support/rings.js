// Content to store in a ring of real processes, and what must then be true of the ring.
import { randomBytes } from 'node:crypto'
import { mkdirSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, onTestFinished } from 'vitest'
import { Workspace } from '../../support/processes.js'
import { snapshot } from '../../support/trees.js'

export const QUICK_REPAIR = ['--repair-delay', '2s']

/** A workspace that is closed when the test ends. */
export function openWorkspace() {
  const workspace = new Workspace()
  onTestFinished(() => workspace.close())
  return workspace
}

/** A folder with enough blocks to fall on every host, some kept in the index and some as files. */
export function writeFolder(workspace, files = 60) {
  const source = workspace.path('source')
  mkdirSync(source)
  for (let index = 0; index < files; index++) {
    writeFileSync(join(source, `${index}`), randomBytes(index % 6 === 0 ? 100_000 : 2000))
  }
  return source
}

export async function addFolder(workspace, writer, files) {
  const source = writeFolder(workspace, files)
  return { source, cid: await writer.text('add', source) }
}

/** It asks once: a read that would work only at a second try is a failure. */
export async function expectReadable(reader, ...folders) {
  for (const { source, cid } of folders) {
    const copy = `${source}-copy-${randomBytes(4).toString('hex')}`
    await reader.text('get', cid, '-o', copy)
    expect(snapshot(copy)).toEqual(snapshot(source))
    rmSync(copy, { recursive: true })
  }
}

/** `check` counts the copies of a file's blocks without fetching them, so it repairs none of those. */
export async function expectCopies(reader, copies, ...folders) {
  for (const { cid } of folders) {
    await expect.poll(() => reader.json('check', cid)).toMatchObject({ missing: 0, minCopies: copies })
  }
}

/** Waits until each of these nodes has settled, and counts just these as live. */
export async function expectOneRing(nodes) {
  for (const node of nodes) {
    await expect.poll(() => node.status()).toMatchObject({ members: nodes.length, phase: 'settled', cutOff: false })
  }
}

/** The sum of one field of `status`. */
export async function totalOf(nodes, field) {
  const states = await Promise.all(nodes.map((node) => node.status()))
  return states.reduce((sum, status) => sum + status[field], 0)
}

/** Waits until the nodes hold about this much, so that copies are neither lacking nor left in surplus. */
export async function expectStored(nodes, bytes) {
  await expect.poll(async () => (await totalOf(nodes, 'storedBytes')) / bytes).toBeCloseTo(1, 2)
}
