// Wrote the data folder and known.json beside it, which must stay as they are. Its argument is a build of commit 7c56d30.
import { rmSync, writeFileSync } from 'node:fs'
import { join, resolve } from 'node:path'

const { createNode } = await import(resolve(process.argv[2], 'dist/index.js'))
const dataDir = join(import.meta.dirname, 'data')
const node = await createNode({ dataDir, found: true, listen: ['/ip4/127.0.0.1/tcp/0'] })
const tokens = {}
for (const name of ['alone', 'mixed', 'removed']) {
  const volume = await node.volumes.create(name, { keepMs: 100 * 365 * 86_400_000 })
  await volume.writeFile('file', name.repeat(1000))
  tokens[name] = volume.share({ write: true })
}
await (await node.spaces.open('mixed')).records.put('key', 'value')
await node.volumes.remove('removed')
await node.spaces.create('plain')
await (await node.tables.open('scores')).put('key', 'value')

const friend = await createNode({ invite: await node.invite({ role: 'writer' }), listen: [] })
const lent = await friend.volumes.create('lent', { keepMs: 100 * 365 * 86_400_000 })
await lent.writeFile('file', 'lent'.repeat(1000))
await node.volumes.open(lent.share(), { name: 'lent' })
await friend.stop()
await node.stop()

// The reserve is 8 MiB of nothing, which a node makes again.
rmSync(join(dataDir, 'store/reserve'))
writeFileSync(join(import.meta.dirname, 'known.json'), `${JSON.stringify(tokens, undefined, 2)}\n`)
