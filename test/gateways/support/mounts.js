import { spawnSync } from 'node:child_process'
import { readdirSync } from 'node:fs'

/** Mounts a volume, and waits until it is ready. */
export async function mounted(node, volume, dir, ...flags) {
  const mount = node.spawn('mount', volume, dir, ...flags)
  // One that is killed leaves the folder mounted.
  mount.exited = mount.exited.then((ended) => {
    if (ended.status !== 0) spawnSync('fusermount3', ['-uz', dir])
    return ended
  })
  await mount.printed('stdout', /^mounted/)
  return mount
}

/** The names of the files that a node's mounts keep until the volume has them. */
export function outboxOf({ dataDir }) {
  return readdirSync(`${dataDir}/mounts`, { recursive: true, encoding: 'utf8' }).filter((path) => path.includes('/'))
}
