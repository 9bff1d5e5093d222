// Networks and disks of a test's own. They need Linux, root, iproute2 and nftables.
import { execFile, spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdirSync } from 'node:fs'
import { promisify } from 'node:util'
import { onTestFinished } from 'vitest'

/**
 * A namespace has no name, and lasts only while a process is in it. Its keeper ends when this process's pipe closes,
 * so there is nothing to remove even after a test run that was killed.
 */
export async function openNamespace(kind) {
  const keeper = spawn('unshare', [`--${kind}`, 'sh', '-c', 'echo; exec cat'])
  let stderr = ''
  keeper.stderr.on('data', (text) => (stderr += text))
  const ended = once(keeper, 'close')
  // Until the keeper speaks, it may still be in the machine's own namespace.
  if (await Promise.race([ended, once(keeper.stdout, 'data').then(() => false)])) {
    throw new Error(`Cannot make a ${kind} namespace. These tests need Linux and root. ${stderr}`)
  }
  onTestFinished(async () => {
    keeper.stdin.end()
    await ended
  })
  const enter = ['--target', `${keeper.pid}`, `--${kind}`]
  return {
    pid: keeper.pid,
    launcher: ['nsenter', ...enter],
    run: (...command) => promisify(execFile)('nsenter', [...enter, ...command]),
  }
}

/** Hosts on one switch, which has no uplink. Each has an `address`, and a `launcher` for its processes. */
export async function openNetwork(count) {
  const hub = await openNamespace('net')
  await hub.run('ip', 'link', 'add', 'switch', 'up', 'type', 'bridge')
  const hosts = []
  for (let number = 1; number <= count; number++) {
    const host = { ...(await openNamespace('net')), address: `10.47.0.${number}` }
    const port = `port${number}`
    await hub.run('ip', 'link', 'add', port, 'type', 'veth', 'peer', 'name', 'eth0', 'netns', `${host.pid}`)
    await hub.run('ip', 'link', 'set', port, 'master', 'switch', 'up')
    await host.run('ip', 'address', 'add', `${host.address}/24`, 'dev', 'eth0')
    for (const link of ['lo', 'eth0']) await host.run('ip', 'link', 'set', link, 'up')
    hosts.push(host)
  }
  return hosts
}

/** Drops every packet between the two sides, with no reset to tell of it. Returns a function that heals the split. */
export async function partition(left, right) {
  const deafen = (host, others) =>
    host.run(
      'nft',
      `add table inet split
       add chain inet split input { type filter hook input priority 0; }
       add rule inet split input ip saddr { ${others.map(({ address }) => address).join(', ')} } drop`,
    )
  await Promise.all([...left.map((host) => deafen(host, right)), ...right.map((host) => deafen(host, left))])
  return () => Promise.all([...left, ...right].map((host) => host.run('nft', 'delete table inet split')))
}

/** Mounts a small file system at `path` for processes started with `launcher`. The test sees it at `outsidePath`. */
export async function openDisk(path, sizeBytes) {
  const { pid, launcher, run } = await openNamespace('mount')
  mkdirSync(path)
  await run('mount', '-t', 'tmpfs', '-o', `size=${sizeBytes}`, 'tmpfs', path)
  return { path, launcher, outsidePath: `/proc/${pid}/root${path}` }
}
