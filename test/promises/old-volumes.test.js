// Commit 7c56d30 kept each volume in the space of its name. old-volumes/write.js says what this data folder has.
import { cpSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { clientOf, folder, node } from '../support/nodes.js'

const OLD = join(import.meta.dirname, 'old-volumes')
const TOKENS = JSON.parse(readFileSync(join(OLD, 'known.json'), 'utf8'))
const namesOf = (listed) => listed.map(({ name }) => name)

async function upgraded() {
  const dataDir = join(folder(), 'data')
  cpSync(join(OLD, 'data'), dataDir, { recursive: true })
  const owner = await node({ dataDir })
  return { owner, other: await clientOf(owner) }
}

test('old volumes open whole, by name and by their old tokens', async () => {
  const { owner, other } = await upgraded()
  expect(await owner.volumes.list()).toMatchObject([
    { name: 'alone', own: true },
    { name: 'lent', own: false, writable: false },
    { name: 'mixed', own: true },
  ])
  for (const name of ['alone', 'lent', 'mixed'])
    expect(await (await owner.volumes.open(name)).readFile('file', 'utf8')).toBe(name.repeat(1000))
  await (await other.volumes.open(TOKENS.alone)).writeFile('new', 'by the old token')
  expect(await (await owner.volumes.create('alone')).readFile('new', 'utf8')).toBe('by the old token')
  expect(await owner.volumes.remove('lent')).toEqual({ freed: false })
  expect(namesOf(await owner.volumes.list())).toEqual(['alone', 'mixed'])
})

test('nothing can be put in the space of an old volume, where its tokens would read it', async () => {
  const { owner, other } = await upgraded()
  const refusal = /tokens would open whatever you put in the space/
  await expect(owner.spaces.create('alone')).rejects.toThrow(refusal)
  const space = await owner.spaces.open('alone')
  await expect(space.records.put('key', 'secret')).rejects.toThrow(refusal)
  await expect(space.files.add('secret')).rejects.toThrow(refusal)
  await expect((await space.tables.open('secret')).put('key', 'secret')).rejects.toThrow(refusal)
  expect(() => space.share()).toThrow(refusal)

  const shared = await other.volumes.open((await owner.volumes.open('alone')).share())
  expect(await shared.readdir()).toEqual(['file'])
  const plain = await owner.spaces.create('plain')
  await plain.records.put('key', 'value')
  expect(await (await other.spaces.open(plain.share())).records.get('key')).toBeDefined()
})

test('an old volume and space that have the same keys both work, but neither is shared until they are apart', async () => {
  const { owner, other } = await upgraded()
  const [space, volume] = [await owner.spaces.create('mixed'), await owner.volumes.open('mixed')]
  await space.records.update('key', ([old]) => `${old}!`, { codec: 'text' })
  expect(() => space.share()).toThrow('a token would open both')
  expect(() => volume.share()).toThrow('a token would open both')

  await owner.volumes.remove('mixed')
  const fresh = await owner.volumes.create('mixed')
  await fresh.writeFile('secret', 'new')
  await expect(other.volumes.open(TOKENS.mixed)).rejects.toThrow('has been removed')
  const theirs = await other.spaces.open((await owner.spaces.open('mixed')).share())
  expect(await theirs.records.get('key', { codec: 'text' })).toMatchObject({ value: 'value!' })
  expect(await (await other.volumes.open(fresh.share())).readdir()).toEqual(['secret'])
})

test('the tokens of a removed old volume open neither a new volume nor a new space of its name', async () => {
  const { owner, other } = await upgraded()
  await owner.volumes.remove('alone')
  for (const name of ['alone', 'removed']) {
    await (await owner.volumes.create(name)).writeFile('secret', 'new')
    await (await owner.spaces.create(name)).records.put('secret', 'new')
    await expect(other.volumes.open(TOKENS[name])).rejects.toThrow('has been removed')
    expect(await (await other.spaces.open(TOKENS[name])).records.get('secret')).toBeUndefined()
    expect(await (await owner.spaces.create(name)).records.get('secret')).toBeDefined()
  }
})

test('the pins of old volumes and tables cannot be ended by hand', async () => {
  const { owner } = await upgraded()
  for (const [{ pins }, advice] of [
    [await owner.spaces.open('alone'), 'ringstore volume rm'],
    [await owner.spaces.open('mixed'), 'ringstore volume rm'],
    [owner, 'destroy()'],
  ]) {
    const [pin] = await pins.list()
    await expect(pins.remove(pin)).rejects.toThrow(advice)
    await expect(pins.renew(pin, { ttlMs: 1000 })).rejects.toThrow(advice)
    expect(await pins.restore(pin)).toEqual(pin)
  }
})
