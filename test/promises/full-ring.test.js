import { randomBytes } from 'node:crypto'
import { mkdirSync, writeFileSync } from 'node:fs'
import { expect, onTestFinished, test } from 'vitest'
import { withRoomAdvice } from '../../src/web/room-advice.ts'
import { sdkFor } from '../gateways/support/clients.js'
import { clientOf, testnet } from '../support/nodes.js'
import { Workspace } from '../support/processes.js'

const MB = 1e6
const PRUNE = /The history of the volume "backups" holds [\d.]+ MiB: free it with "ringstore volume prune backups"/
const inMB = ({ liveBytes, historyBytes, trashBytes }) =>
  [liveBytes, historyBytes, trashBytes].map((bytes) => Math.round(bytes / MB))

function newWorkspace() {
  const workspace = new Workspace()
  onTestFinished(() => workspace.close())
  return workspace
}

test('when nightly overwrites have filled the ring, the error names the command that frees it, and that does', async () => {
  const workspace = newWorkspace()
  const hosts = await workspace.startRing(3, '--capacity', '30MB')
  const [host] = hosts
  const s3 = sdkFor(await host.json('s3', 'credentials'), { maxAttempts: 1 })
  const object = { Bucket: 'backups', Key: 'dump' }
  const backUp = (Body = randomBytes(5 * MB)) => s3.putObject({ ...object, Body })
  const usage = async () => (await host.json('usage')).spaces.find(({ name }) => name === 'backups')
  await s3.createBucket({ Bucket: 'backups' })
  for (let night = 1; night <= 5; night++) await backUp()
  expect(inMB(await usage())).toEqual([5, 20, 0])
  expect(await host.text('usage')).toMatch(/LIVE +HISTORY +TRASH[^]* 4\.\d+ MiB +19\.\d+ MiB +0 B .*backups \(volume\)/)

  await expect(backUp()).rejects.toMatchObject({ name: 'InsufficientStorage', message: expect.stringMatching(PRUNE) })
  const folder = workspace.path('folder')
  mkdirSync(folder)
  writeFileSync(`${folder}/other`, randomBytes(5 * MB))
  expect(await host.run('volume', 'push', folder, 'backups')).toMatchObject({
    status: 1,
    stderr: expect.stringMatching(PRUNE),
  })

  await host.text('volume', 'prune', 'backups', '--yes')
  // With no further write to prompt them, so that the next night's does not have to fail first.
  for (const each of hosts) await expect.poll(async () => (await each.status()).storedBytes).toBeLessThan(6 * MB)
  const sixth = randomBytes(5 * MB)
  await backUp(sixth)
  expect(sixth.equals(await (await s3.getObject(object)).Body.transformToByteArray())).toBe(true)
})

test('when old versions have filled the ring, the error names them, and each step towards freeing them is taken', async () => {
  const [host] = (await testnet(1, { each: () => ({ capacityBytes: 10 * MB }) })).nodes
  const volume = await host.volumes.create('backups')
  const { objects } = volume
  const put = (size) => objects.put('dump', randomBytes(size))
  await objects.setVersioning('enabled')
  for (const size of [MB, 50_000, 2000, 1]) while (await put(size).catch(() => false));
  const { message } = await withRoomAdvice(() => host, await put(MB).catch((error) => error))
  expect(message).toMatch(
    /old versions.*delete-object --bucket backups --key KEY --version-id ID.*volume prune backups/,
  )

  const rule = { id: 'old', expireOldAfterMs: 1 }
  const many = Array.from({ length: 100 }, (_, index) => ({ ...rule, id: `${index}`, prefix: 'a'.repeat(1000) }))
  await expect(objects.setLifecycle(many)).rejects.toMatchObject({ name: 'QuotaExceededError' })
  await objects.setLifecycle([rule])
  await objects.setVersioning('suspended')
  await expect.poll(() => objects.applyLifecycle().then(() => Array.fromAsync(objects.listVersions()))).toHaveLength(1)
  await volume.prune()
  await expect.poll(() => put(5 * MB).then(() => 'stored', String), { interval: 1000 }).toBe('stored')
})

test('beside a full host, one that is gone leaves health and usage true, and history can still be freed', async () => {
  const net = await testnet(3, { each: (index) => (index === 1 ? { capacityBytes: 10 * MB } : {}) })
  const [first, , gone] = net.nodes
  const volume = await first.volumes.create('backups')
  for (const path of ['a', 'b', 'c', 'c']) await volume.writeFile(path, randomBytes(5 * MB))
  await gone.stop()
  await first.forget(gone.libp2p.peerId.toString())
  await expect
    .poll(async () => (await first.survey()).health)
    .toMatchObject({ state: 'at-risk', tooFewHosts: false, summary: expect.stringMatching(/down to its last copy/) })
  const usage = async () => inMB((await first.usage()).spaces.find(({ name }) => name === 'backups'))
  expect(await usage()).toEqual([15, 5, 0])
  await volume.prune()
  expect(await usage()).toEqual([15, 0, 5])
})

test('with one host full and another away, the error still names what holds the space', async () => {
  const net = await testnet(3, { each: (index) => (index === 1 ? { capacityBytes: 10 * MB } : {}) })
  const [first, , away] = net.nodes
  const volume = await first.volumes.create('backups')
  for (let night = 0; night < 3; night++) await volume.writeFile('dump', randomBytes(5 * MB))
  await away.stop()
  const refusal = await volume.writeFile('dump', randomBytes(5 * MB)).catch((error) => error)
  expect((await withRoomAdvice(() => first, refusal)).message).toMatch(PRUNE)
})

test('the error for a used-up quota names the history that holds it', async () => {
  const workspace = newWorkspace()
  const host = await workspace.startNode()
  const writer = await workspace.startNode('--join', await host.text('invite', '--role', 'writer', '--quota', '5MB'))
  const s3 = sdkFor(await writer.json('s3', 'credentials'), { maxAttempts: 1 })
  const backUp = () => s3.putObject({ Bucket: 'backups', Key: 'dump', Body: randomBytes(2 * MB) })
  await s3.createBucket({ Bucket: 'backups' })
  await backUp()
  await backUp()
  await expect(backUp()).rejects.toThrow(PRUNE)

  await writer.text('volume', 'prune', 'backups', '--yes')
  await expect.poll(() => backUp().then(() => 'stored', String), { interval: 1000 }).toBe('stored')
})

test('usage tells live data from history and trash, for spaces and volumes', async () => {
  const { nodes } = await testnet(3)
  const [owner] = nodes
  const sizesOf = async (name) => inMB((await owner.usage()).spaces.find((row) => row.name === name))
  const { files, pins } = await owner.spaces.create('notes')
  const [twice, once] = [randomBytes(MB), randomBytes(2 * MB)]
  await files.add(twice)
  await files.remove(await files.add(once))
  await files.add(twice)
  await pins.remove((await pins.list()).at(-1))
  expect(await sizesOf('notes')).toEqual([1, 0, 2])

  const volume = await owner.volumes.create('work')
  for (let version = 0; version < 3; version++) await volume.writeFile('file', randomBytes(MB))
  expect(await sizesOf('work')).toEqual([1, 2, 0])
  await volume.prune()
  expect(await sizesOf('work')).toEqual([1, 0, 2])
  await owner.volumes.remove('work')
  expect(await sizesOf('(removed volume work)')).toEqual([0, 0, 3])
  for (const each of nodes) await each.gc()
  expect(await sizesOf('notes')).toEqual([1, 0, 0])
})

test('trash is counted whole, and once, however many pins and blocks it has', async () => {
  const [host] = (await testnet(1)).nodes
  const writer = await clientOf(host)
  const pins = await Promise.all(Array.from({ length: 70 }, () => writer.pins.create()))
  await Promise.all(pins.flatMap((pin) => [pin.id, 'under every pin'].map((text) => writer.blocks.put(text, { pin }))))
  await Promise.all(Array.from({ length: 1100 }, (_, index) => writer.blocks.put(`${index}`, { pin: pins[0] })))
  await Promise.all(pins.map((pin) => writer.pins.remove(pin)))

  const { spaces, invites } = await host.usage()
  const { blocks, freedBytes } = await host.gc()
  expect(blocks).toBe(70 + 1 + 1100)
  expect([spaces[0].trashBytes, invites[0].trashBytes]).toEqual(Array(2).fill(freedBytes + 300 * blocks))
})

test('a volume can be removed from hosts that have no room for another byte', async () => {
  const { nodes } = await testnet(2, { each: () => ({ capacityBytes: 10 * MB }) })
  const { volumes, records } = nodes[0]
  const volume = await volumes.create('large')
  for (let index = 0; index < 6; index++) await volume.writeFile(`${index}`, randomBytes(MB))
  let count = 0
  for (const size of [50_000, 2000, 1]) while (await records.put(`${count++}`, randomBytes(size)).catch(() => false));
  await expect(volumes.create('other')).rejects.toMatchObject({ name: 'QuotaExceededError' })

  expect(await volumes.remove('large')).toEqual({ freed: true })
  for (const each of nodes) await expect.poll(async () => (await each.status()).storedBytes).toBeLessThan(4 * MB)
  await (await volumes.create('large')).writeFile('file', randomBytes(MB))
})
