import { randomBytes } from 'node:crypto'
import { once } from 'node:events'
import { createServer } from 'node:net'
import { expect, onTestFinished, test } from 'vitest'
import { bodyFiles } from '../storage/fixtures.js'
import { expectCopies, expectOneRing, openWorkspace } from './support/rings.js'

const CLEAN_EXIT = { status: 0, signal: null }

test('a node that is stopped in mid-dial exits in good order', async () => {
  const [dialler, peer] = await openWorkspace().startRing(2)
  const port = Number(/tcp\/(\d+)/.exec((await peer.json('status')).addresses[0])[1])
  await peer.process.kill()
  const mute = createServer((socket) => socket.resume().on('error', () => {})).listen(port, '127.0.0.1')
  onTestFinished(() => void mute.close())

  await once(mute, 'connection')
  expect(await dialler.process.kill('SIGTERM')).toMatchObject(CLEAN_EXIT)
})

test('both ends of a repair exit in good order when stopped, and finish it after a restart', async () => {
  const workspace = openWorkspace()
  const source = await workspace.startNode()
  const sizeBytes = 96 * 2 ** 20
  const cid = (await source.feed(randomBytes(sizeBytes), 'add', '-')).stdout.trim()
  const joiner = await workspace.startNode('--join', await source.text('invite'))
  await expect.poll(() => bodyFiles(joiner.dataDir), { interval: 5 }).not.toHaveLength(0)

  // Suspending the source holds the repair where it is.
  source.process.child.kill('SIGSTOP')
  expect((await joiner.json('status')).storedBytes).toBeLessThan(sizeBytes)
  expect(await joiner.process.kill('SIGTERM')).toMatchObject(CLEAN_EXIT)
  source.process.child.kill('SIGTERM')
  expect(await source.process.kill('SIGCONT')).toMatchObject(CLEAN_EXIT)

  await Promise.all([source.start(), joiner.start()])
  await expectOneRing([source, joiner])
  await expectCopies(joiner, 2, { cid })
})
