import { randomBytes } from 'node:crypto'
import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { DatabaseSync } from 'node:sqlite'
import { expect, test } from 'vitest'
import { bodyFiles, LARGE } from '../storage/fixtures.js'
import { expectCopies, expectOneRing, openWorkspace } from './support/rings.js'

const altered = (bytes) => bytes.map((byte, index) => (index === 500 ? byte ^ 1 : byte))
const truncated = (bytes) => bytes.subarray(0, 500)

/** A small block and a large one for each kind of damage. */
async function addBlocks(writer) {
  const blocks = [1000, LARGE].flatMap((size) =>
    [altered, truncated].map((spoil) => ({ bytes: randomBytes(size), spoil })),
  )
  for (const block of blocks) block.cid = (await writer.feed(block.bytes, 'add', '-')).stdout.trim()
  return blocks
}

/** Stops the node, since it locks its index, and spoils its copy of each block. */
async function damage(node, blocks) {
  await node.process.kill('SIGTERM')
  const files = await bodyFiles(node.dataDir)
  const index = new DatabaseSync(join(node.dataDir, 'store', 'index.db'))
  const replace = index.prepare('UPDATE contents SET body = ? WHERE body = ?')
  for (const { bytes, spoil } of blocks) {
    if (bytes.length < LARGE) expect(replace.run(spoil(bytes), bytes).changes).toBe(1)
    else
      writeFileSync(
        files.find((file) => bytes.equals(readFileSync(file))),
        spoil(bytes),
      )
  }
  index.close()
}

async function expectIntact(reader, blocks) {
  for (const { cid, bytes } of blocks) {
    const read = await reader.run('cat', cid)
    expect({ status: read.status, stderr: read.stderr, intact: read.bytes.equals(bytes) }).toEqual({
      status: 0,
      stderr: '',
      intact: true,
    })
  }
}

test('a damaged block is not served even as the only copy within reach, and is repaired', async () => {
  const nodes = await openWorkspace().startRing(3)
  const [damaged, ...others] = nodes
  const blocks = await addBlocks(damaged)
  await Promise.all([damage(damaged, blocks), ...others.map((node) => node.process.kill())])

  await damaged.start()
  for (const { cid } of blocks) expect(await damaged.run('cat', cid)).toMatchObject({ status: 4, stdout: '' })

  await Promise.all(others.map((node) => node.start()))
  await expectOneRing(nodes)
  await expectCopies(others[0], 3, ...blocks)
  await Promise.all(others.map((node) => node.process.kill()))
  await expectIntact(damaged, blocks)
})

test('with two of three copies damaged, a client gets the good one, and both are repaired', async () => {
  const workspace = openWorkspace()
  const nodes = await workspace.startRing(3)
  const [sound, ...damaged] = nodes
  const blocks = await addBlocks(sound)
  await Promise.all(damaged.map((node) => damage(node, blocks)))
  await Promise.all(damaged.map((node) => node.start()))
  await expectOneRing(nodes)

  const client = await workspace.startNode('--join', await sound.text('invite', '--role', 'writer'))
  await expectIntact(client, blocks)
  await expectCopies(client, 3, ...blocks)
})
