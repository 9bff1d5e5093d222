import { expect, onTestFinished, test, vi } from 'vitest'
import { ErrnoError } from '../../src/mount/errno-error.ts'
import { Inode } from '../../src/mount/inode.ts'
import { MAX_UNSENT_FILES } from '../../src/mount/limits.ts'
import { SharedLock } from '../../src/mount/locks.ts'
import { Outbox } from '../../src/mount/outbox.ts'
import { Sender } from '../../src/mount/sender.ts'
import { UnsentFile } from '../../src/mount/unsent-file.ts'
import { folder } from '../support/nodes.js'

/** A sender that has one file more waiting than it should, and sends none by itself. The oldest are `a` and `b`. */
function overfull(call) {
  vi.useFakeTimers({ toFake: ['setTimeout'] })
  onTestFinished(() => vi.useRealTimers())
  const dir = folder()
  const outbox = new Outbox(dir, { path: dir, fdPath: dir })
  const sender = new Sender({ call }, outbox, new SharedLock(), () => {})
  const inodes = Array.from({ length: MAX_UNSENT_FILES + 1 }, (_, index) => {
    const inode = new Inode('file', undefined, 'ab'[index] ?? `${index}`, undefined)
    if (index < 2) inode.draft = new UnsentFile(outbox, 0o644, 0, null)
    inode.draft?.takeSnapshot()
    sender.later(inode)
    return inode
  })
  return { sender, inodes }
}

test('while too many files wait, each program that would add one first has another stored', async () => {
  const written = []
  const { sender } = overfull(async (_name, { path }) => ({ version: `${written.push(path)}` }))
  await sender.makeRoom()
  await sender.makeRoom()
  expect(written).toEqual(['a', 'b'])
})

test("a program that waits for room is not given the code of another file's failure", async () => {
  const { sender, inodes } = overfull(() => Promise.reject(new ErrnoError('EISDIR')))
  const error = await sender.makeRoom().catch((thrown) => thrown)
  expect(error).not.toBeInstanceOf(ErrnoError)
  expect(error.message).toContain('"a"')
  // Its record is still being written, in a folder that is about to be removed.
  await sender.store(inodes[1]).catch(() => {})
})
