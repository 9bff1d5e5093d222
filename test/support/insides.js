// For tests that play a part which the API does not offer, on real nodes.
import { randomBytes } from 'node:crypto'
import { join } from 'node:path'
import { expect } from 'vitest'
import { BLOCK } from '../../src/blocks/kind.ts'
import { keyOf } from '../../src/dhash/entry.ts'
import { SpacePins } from '../../src/pins/pins.ts'
import { Author } from '../../src/records/author.ts'
import { createRecords } from '../../src/records/records.ts'
import { RecordStore } from '../../src/records/store.ts'
import { SpaceTables } from '../../src/spaces/tables.ts'
import { folder, node, sessionOf } from './nodes.js'
import { freePort } from './proxy.js'

/** The shared space as a client that has just started sees it: it is a new writer, and remembers nothing. */
export async function newWriter(via) {
  const session = sessionOf(via)
  const store = new RecordStore(session.dhash, new Author(await session.sharedKeys(), randomBytes))
  const withStore = (_signal, call) => call(store)
  const tables = new SpaceTables({
    withStore,
    pins: new SpacePins(withStore, via.libp2p.peerId.toString(), () => undefined),
  })
  return { records: createRecords(withStore), tables, store }
}

/** Takes a block off every disk, and gives a function that puts it back. */
export async function loseBlock(hosts, id) {
  const key = keyOf(Buffer.from(id).toString('hex'), BLOCK)
  const { dhash } = sessionOf(hosts[0])
  const options = { what: 'the block' }
  const entry = await dhash.get(key, options)
  await dhash.put(key, entry, { everyHolder: true })
  await expect
    .poll(async () => {
      await Promise.all(hosts.map((host) => sessionOf(host).replicator.holdings.rewrite(key, () => undefined)))
      return dhash.copies(key, options)
    })
    .toBe(0)
  return () => dhash.put(key, entry)
}

/** Members that keep their disks and addresses when they are stopped and started again. */
export async function restartableRing(count, options = {}) {
  const root = folder()
  const hosts = []
  for (let index = 0; index < count; index++) {
    const own = { ...options, dataDir: join(root, `${index}`), listen: [`/ip4/127.0.0.1/tcp/${await freePort()}`] }
    const entry = index === 0 ? { found: true } : { invite: await hosts[0].node.invite() }
    const host = {
      node: await node({ ...own, ...entry }),
      stop: () => host.node.stop(),
      start: async () => void (host.node = await node(own)),
    }
    hosts.push(host)
  }
  await allSettled(hosts)
  return hosts
}

export async function allSettled(hosts) {
  const states = () => Promise.all(hosts.map((host) => host.node.status()))
  await expect.poll(states).toMatchObject(hosts.map(() => ({ phase: 'settled', members: hosts.length })))
}
