// Conditions, versions and tags in a volume that has lost a chunk of its rows.
import { afterAll, beforeAll, expect, test, vi } from 'vitest'
import { createTestnet } from '../../src/service/testnet.ts'
import { VolumeStore } from '../../src/volumes/store.ts'
import { loseBlock } from '../support/insides.js'

let net
beforeAll(async () => void (net = await createTestnet(1)))
afterAll(() => net.stop())

const KEYS = Array.from({ length: 40 }, (_, index) => `key-${10 + index}`)
const [FIRST] = KEYS
const LOST = { code: 'ELOST' }

/** Each key gets a version that takes up much of a chunk. */
function fill({ objects }, letter, options) {
  return Promise.all(KEYS.map((key) => objects.put(key, letter.repeat(2500), options)))
}

/** Files come first among the rows, and the state of versioning is last. */
async function loseChunk(volume, index) {
  const reading = vi.spyOn(VolumeStore.prototype, 'reading')
  await volume.checkpoint()
  const { rows } = (await reading.mock.results[0].value).state
  reading.mockRestore()
  await loseBlock(net.nodes, (await rows.chunks.load(rows.top)).children.at(index).id)
  rows.chunks.forget()
}

test('no condition takes a key whose row is lost for a free one', async () => {
  const volume = await net.nodes[0].volumes.create('conditions')
  const { objects } = volume
  await fill(volume, 'a')
  await loseChunk(volume, 0)
  const onlyIf = (current) => current === undefined
  await expect(objects.put(FIRST, 'mine', { onlyIf })).rejects.toMatchObject(LOST)
  await expect(objects.remove([FIRST], { onlyIf })).rejects.toMatchObject(LOST)
  await expect(objects.removeVersion(FIRST, 'null')).rejects.toMatchObject(LOST)
  await expect(volume.writeFile(FIRST, 'mine', { flag: 'wx' })).rejects.toMatchObject(LOST)
  await objects.put('other', 'mine', { onlyIf })
  await objects.put(FIRST, 'again')
  expect((await objects.get(FIRST)).size).toBe(5)
})

test('versions are still kept after the loss of the row that says so has been accepted', async () => {
  const volume = await net.nodes[0].volumes.create('accepted')
  const { objects } = volume
  await objects.setVersioning('enabled')
  await fill(volume, 'a')
  await fill(volume, 'b')
  await loseChunk(volume, -1)
  await volume.acceptLoss()
  expect([await objects.getVersioning(), (await volume.check()).lostRanges]).toEqual(['enabled', []])
  await objects.put(FIRST, 'c')
  expect(await Array.fromAsync(objects.listVersions({ prefix: FIRST }))).toHaveLength(3)
})

test('a file is restored even if its tags are lost', async () => {
  const volume = await net.nodes[0].volumes.create('restored')
  const tags = Object.fromEntries(KEYS.slice(0, 10).map((name) => [name, 'x'.repeat(250)]))
  await fill(volume, 'a', { tags })
  const [{ id }] = await Array.fromAsync(volume.log())
  await loseChunk(volume, -1)
  const path = KEYS.at(-1)
  await volume.rm(path)
  await volume.restore(id, { path })
  expect(await volume.readFile(path, 'utf8')).toBe('a'.repeat(2500))
})
