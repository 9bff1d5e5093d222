// Real libp2p nodes in this process, on loopback. Whatever a test starts here is stopped when it ends.
import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { noise } from '@chainsafe/libp2p-noise'
import { yamux } from '@chainsafe/libp2p-yamux'
import { identify } from '@libp2p/identify'
import { tcp } from '@libp2p/tcp'
import { createLibp2p } from 'libp2p'
import { expect, onTestFinished } from 'vitest'
import { createNode } from '../../src/index.ts'
import { DEFAULT_REPAIR_DELAY_MS } from '../../src/limits.ts'
import { createTestnet } from '../../src/service/testnet.ts'

export const LISTEN = ['/ip4/127.0.0.1/tcp/0']
/** The CID of `hello world`, which no test of absence stores. */
export const ABSENT = 'bafkreifzjut3te2nhyekklss27nh3k72ysco7y32koao5eei66wof36n5e'

function stoppedAtEnd(thing) {
  onTestFinished(() => thing.stop())
  return thing
}

export function folder() {
  const path = mkdtempSync(join(tmpdir(), 'ringstore-test-'))
  onTestFinished(() => rmSync(path, { recursive: true, force: true }))
  return path
}

/** It has the repair delay of a real ring, so a stopped host keeps its place unless the test says otherwise. */
export async function testnet(count, options) {
  return stoppedAtEnd(await createTestnet(count, { repairDelayMs: DEFAULT_REPAIR_DELAY_MS, ...options }))
}

export async function node(options) {
  return stoppedAtEnd(await createNode({ listen: LISTEN, ...options }))
}

export async function clientOf(member) {
  return node({ invite: await member.invite({ role: 'writer' }), listen: [] })
}

/** A node with no data folder may make spaces only once its recovery secret has been read. */
export async function withSecret(client) {
  await client.spaces.secret()
  return client
}

/** The insides of a running node, for tests that play a part which the API does not offer. */
export function sessionOf({ libp2p }) {
  return libp2p.services.store.run.session
}

/** A node's lists and open spaces, from the inside. */
export function ownSpacesOf({ libp2p }) {
  return libp2p.services.store.ownSpaces
}

/** Someone else's libp2p app, with stock limits. */
export async function app(services = {}, options = {}) {
  const libp2p = await createLibp2p({
    addresses: { listen: LISTEN },
    transports: [tcp()],
    connectionEncrypters: [noise()],
    streamMuxers: [yamux()],
    services: { identify: identify(), ...services },
    ...options,
  })
  return stoppedAtEnd(libp2p)
}

/** Stores small blocks, and returns each CID with its text. */
export async function putMany(writer, count, label = 'block') {
  const texts = Array.from({ length: count }, (_, index) => `${label} ${index}`)
  return Promise.all(texts.map(async (text) => ({ text, cid: await writer.blocks.put(text, { everyHolder: true }) })))
}

export function text(bytes) {
  return bytes && new TextDecoder().decode(bytes)
}

export async function expectReadable(reader, blocks) {
  const texts = await Promise.all(blocks.map(async ({ cid }) => text(await reader.blocks.get(cid))))
  expect(texts).toEqual(blocks.map((block) => block.text))
}

/** Waits until every block has exactly this many copies. */
export async function expectCopies(reader, blocks, copies) {
  const counts = async () => new Set(await Promise.all(blocks.map(({ cid }) => reader.blocks.copies(cid))))
  await expect.poll(counts, { interval: 200 }).toEqual(new Set([copies]))
}
