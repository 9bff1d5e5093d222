// A disk whose power can be cut. It needs Linux, root, loop devices and e2fsprogs.
import { mkdirSync } from 'node:fs'
import { openNamespace } from './namespaces.js'

/**
 * Mounts an ext4 image at `path` for processes started with `launcher`. The test sees it at `outsidePath`.
 * A copy of the image has only what the kernel has written out, so mounting that copy is what a power cut leaves.
 */
export async function openExt4(path) {
  const { pid, launcher, run } = await openNamespace('mount')
  let cuts = 0
  const image = () => `${path}-${cuts}.img`
  mkdirSync(path)
  await run('mkfs.ext4', '-q', '-I', '256', '-E', 'lazy_itable_init=0,lazy_journal_init=0', image(), '64M')
  await run('mount', '-o', 'loop', image(), path)
  return {
    path,
    launcher,
    outsidePath: `/proc/${pid}/root${path}`,
    /** Does now what ext4 does within 5 s: it records new names, and leaves their content in memory for 30 s. */
    commitJournal: () => run('dd', 'if=/dev/zero', `of=${path}/unrelated`, 'count=1', 'conv=fsync'),
    async cutPower() {
      const live = image()
      cuts++
      await run('cp', '--sparse=always', live, image())
      await run('umount', path)
      await run('mount', '-o', 'loop', image(), path)
    },
  }
}
