import { randomBytes } from 'node:crypto'
import { readdirSync, readFileSync, rmSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { bytesOf } from '../support/memory-blocks.js'
import { clientOf, folder, node, testnet, text } from '../support/nodes.js'

function folderHas(path, marker) {
  const files = readdirSync(path, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile())
  return files.some((file) => readFileSync(join(file.parentPath, file.name)).includes(marker))
}

test("a private space shows its holders nothing, and the secret alone opens it when its creator's folder is gone", async () => {
  const holders = folder()
  const [member] = (await testnet(2, { dataDir: holders })).nodes
  const dataDir = folder()
  const creator = await node({ dataDir, invite: await member.invite({ role: 'writer' }) })
  const large = Buffer.concat([randomBytes(2 ** 20), Buffer.from('SECRET'), randomBytes(2 ** 20)])
  const space = await creator.spaces.create('SECRET diary')
  await space.records.put('SECRET key', 'SECRET value')
  const block = await space.blocks.put(Buffer.alloc(2 ** 21, 'SECRET'))
  const tree = [
    { type: 'file', path: 'SECRET folder/SECRET.bin', content: large },
    { type: 'symlink', path: 'link', target: 'SECRET target' },
  ]
  const cid = await space.files.addTree(tree, { name: 'SECRET pin' })
  await (await creator.spaces.create('blog', { public: true })).records.put('PLAIN key', 'x')
  const secret = await creator.spaces.secret()
  await creator.stop()
  rmSync(dataDir, { recursive: true })

  expect(folderHas(holders, 'PLAIN key')).toBe(true)
  expect(folderHas(holders, 'SECRET')).toBe(false)

  const { spaces } = await node({
    invite: await member.invite({ role: 'writer' }),
    secret: `${secret.toUpperCase()}\r\n`,
  })
  expect(await spaces.list()).toMatchObject([
    { name: 'blog', public: true },
    { name: 'SECRET diary', public: false, writable: true },
  ])
  const again = await spaces.open(' secret Diary ')
  expect(await Array.fromAsync(again.records.list({ prefix: 'SECRET', codec: 'text' }))).toMatchObject([
    { key: 'SECRET key', value: 'SECRET value' },
  ])
  expect(large.equals(await bytesOf(again.files.cat(`${cid}/SECRET folder/SECRET.bin`)))).toBe(true)
  expect(await again.files.check(cid)).toMatchObject({ missing: 0, minCopies: 2 })
  expect((await again.blocks.get(block)).length).toBe(2 ** 21)
  expect((await again.pins.list()).map(({ name }) => name)).toContain('SECRET pin')
})

test('a read token reads and nothing more, and a write token writes', async () => {
  const [owner, other] = (await testnet(2)).nodes
  const space = await owner.spaces.create('notes')
  await space.records.put('k', 'mine')
  const cid = await space.files.add('a file')
  expect(await other.records.get('k')).toBeUndefined()
  await expect(bytesOf(other.files.cat(cid))).rejects.toThrow('is encrypted')
  await expect(other.blocks.get(await space.blocks.put('a block'))).rejects.toThrow('is encrypted')

  const reading = await other.spaces.open(space.share())
  expect(text((await reading.records.get('k')).value)).toBe('mine')
  expect(text(await bytesOf(reading.files.cat(cid)))).toBe('a file')
  const [pin] = await reading.pins.list()
  const writes = [
    () => reading.records.put('k', 'x'),
    () => reading.records.delete('k'),
    () => reading.blocks.put('x'),
    () => reading.files.add('x'),
    () => reading.files.add('x', { pin }),
    () => reading.pins.remove(pin),
    async () => reading.share({ write: true }),
  ]
  for (const write of writes) await expect(write()).rejects.toThrow('read token')

  await other.spaces.open(space.share({ write: true }), { name: 'theirs' })
  await (await other.spaces.open('theirs')).records.put('k', 'ours')
  expect(text((await space.records.get('k')).value)).toBe('ours')
})

test('names, tokens and secrets that do not fit are refused with the cause', async () => {
  const [member] = (await testnet(1)).nodes
  const { spaces } = await clientOf(member)
  await expect(spaces.open('notes')).rejects.toMatchObject({ name: 'NotFoundError' })
  expect(await spaces.hasSecret()).toBe(false)
  await expect(spaces.create('notes')).rejects.toThrow('would lose the space when it stops')
  await spaces.secret()
  const space = await spaces.create('notes')
  expect((await spaces.create('Notes')).id).toBe(space.id)
  const theirs = await member.spaces.create('notes')
  const foreign = await (await testnet(1)).nodes[0].spaces.create('far')

  await expect(spaces.create('notes', { public: true })).rejects.toThrow('private space named "notes" already')
  await expect(spaces.create(' ')).rejects.toThrow('one line of 1 to 200')
  await expect(spaces.open(theirs.share(), { name: 'notes' })).rejects.toThrow('another space named')
  await expect(spaces.open(theirs.share().slice(0, -5))).rejects.toThrow('damaged or cut short')
  await expect(spaces.open(foreign.share())).rejects.toThrow('another ring')
  await expect(spaces.open(await spaces.secret())).rejects.toThrow("not a space's name")
  await expect(space.blocks.get(await theirs.blocks.put('x'))).rejects.toThrow('another space')
})

test('a name that was created private never opens as public', async () => {
  const [a, b] = (await testnet(2)).nodes
  await b.spaces.recover(await a.spaces.secret())
  for (const name of ['one', 'two', 'three', 'four', 'five', 'six']) {
    const [closed, open] = await Promise.allSettled([a.spaces.create(name), b.spaces.create(name, { public: true })])
    expect((await a.spaces.open(name)).id).toBe((closed.value ?? open.value).id)
  }
})

test('spaces that a device has made or opened before it recovers a secret come along, and their tokens go on working', async () => {
  const [a, b, friend] = (await testnet(3)).nodes
  await (await a.spaces.create('notes')).records.put('k', 'first device')
  const early = await b.spaces.create('notes')
  await early.records.put('k', 'second device')
  await (await b.volumes.create('photos')).writeFile('cat', 'meow')
  await b.spaces.open((await friend.spaces.create('club')).share(), { name: 'club' })
  const held = await friend.spaces.open(early.share({ write: true, name: 'friend' }))

  const secret = await a.spaces.secret()
  const [listed] = await Promise.all([b.spaces.recover(secret), b.spaces.create('meanwhile')])
  expect(listed.map(({ name }) => name)).toEqual(expect.arrayContaining(['club', 'notes', 'notes (2)']))
  expect((await a.spaces.list()).map(({ name }) => name)).toEqual(['club', 'meanwhile', 'notes', 'notes (2)'])
  expect(await (await a.volumes.open('photos')).readFile('cat', 'utf8')).toBe('meow')
  const taken = await a.spaces.open('notes (2)')
  expect(text((await taken.records.get('k')).value)).toBe('second device')
  await held.records.put('k', 'friend')

  await taken.unshare((await taken.shares())[0].id)
  await expect(held.records.put('k', 'too late')).rejects.toThrow('revoked')
  expect(text((await (await b.spaces.open('notes (2)')).records.get('k')).value)).toBe('friend')
})
