import { randomBytes } from 'node:crypto'
import { fileURLToPath } from 'node:url'
import { build } from 'esbuild'
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest'
import * as Y from 'yjs'
import { createTestnet } from '../../src/service/testnet.ts'
import { RingstoreProvider } from '../../src/yjs/index.ts'
import { COMPACT_AT_UPDATES, MAX_RECENT_BYTES } from '../../src/yjs/limits.ts'

let ring, clients, own, spaces

beforeAll(async () => {
  ring = await createTestnet(3, { repairDelayMs: 300_000 })
  clients = [await ring.client(), await ring.client(), await ring.client()]
  await ring.nodes[0].spaces.secret()
  own = await ring.nodes[0].spaces.create('documents')
  spaces = await Promise.all(clients.map((client) => client.spaces.open(own.share({ write: true }))))
})
afterAll(() => ring.stop())

function open(space, name, doc = new Y.Doc(), options = {}) {
  const provider = new RingstoreProvider(space, name, doc, options)
  const errors = []
  provider.on('error', (error) => errors.push(error))
  onTestFinished(() => provider.destroy())
  return Object.assign(provider, { text: doc.getText(), errors })
}

const textOf = (provider) => expect.poll(() => provider.text.toJSON())
const storedText = async (name) => (await open(own, name).whenSynced).text.toJSON()
const noise = (length) => randomBytes(length / 2).toString('hex')
const rowSizes = async (name) =>
  (await Array.fromAsync((await own.tables.open(`yjs/${name}`)).range())).map(({ value }) => value.length)
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0)

test('writers that type at once, through a compaction, lose nothing and converge', async () => {
  const writers = spaces.map((space) => open(space, 'busy'))
  const typed = await Promise.all(
    writers.map(async (writer, index) => {
      const words = Array.from({ length: 24 }, (_, round) => `<${index}.${round} ${noise(round % 2 ? 1500 : 4200)}>`)
      for (const word of words) {
        writer.text.insert(0, `${word}?`)
        writer.text.delete(word.length, 1)
        await writer.flush()
      }
      return words
    }),
  )
  const text = await storedText('busy')
  expect(new Set(text.split(/(?<=>)/))).toEqual(new Set(typed.flat()))
  expect(text).toHaveLength(typed.flat().join('').length)
  for (const writer of writers) await textOf(writer).toBe(text)
  expect(await Promise.all(writers.map((writer) => writer.destroy()))).toEqual([true, true, true])
  expect(writers.flatMap(({ errors }) => errors)).toEqual([])
  expect((await rowSizes('busy')).length).toBeLessThan(COMPACT_AT_UPDATES)
})

test('a document may be larger than a record, a keystroke costs little, and deleted content is dropped', async () => {
  const doc = new Y.Doc()
  doc.getText().insert(0, noise(2_500_000))
  const writer = open(spaces[0], 'large', doc)
  await writer.flush()
  const sent = async () => (await clients[0].status()).sentBytes
  const before = await sent()
  for (let key = 0; key < 20; key++) {
    writer.text.insert(key, 'k')
    await writer.flush()
  }
  expect((await sent()) - before).toBeLessThan(20 * 3 * MAX_RECENT_BYTES)
  expect((await storedText('large')) === writer.text.toJSON()).toBe(true)

  writer.text.delete(20, 2_500_000)
  for (let paste = 0; paste < COMPACT_AT_UPDATES; paste++) {
    writer.text.insert(20, noise(5000))
    await writer.flush()
  }
  await expect.poll(async () => sum(await rowSizes('large'))).toBeLessThan(200_000)
  writer.text.delete(20, writer.text.length - 20)
  await writer.flush()
  await writer.compact()
  await writer.destroy()
  expect(await storedText('large')).toBe('k'.repeat(20))
})

test('edits made in an outage are saved afterwards, and the events say how it stands', async () => {
  const [east, west] = [open(spaces[0], 'outage'), open(spaces[1], 'outage')]
  const events = []
  east.on('status', ({ status }) => events.push(status))
  for (const name of ['sync', 'saved']) east.on(name, (value) => events.push(`${name} ${JSON.stringify(value)}`))
  await Promise.all([east.whenSynced, west.whenSynced])
  expect(events.splice(0)).toEqual(['connecting', 'connected', 'sync true'])

  ring.partition([clients[0]])
  onTestFinished(() => ring.heal())
  east.text.insert(0, 'east')
  west.text.insert(0, 'west')
  await west.flush()
  await expect.poll(() => events).toEqual(['saved false', 'disconnected', 'sync false'])
  ring.heal()
  await east.flush()
  await textOf(east).toMatch(/^(eastwest|westeast)$/)
  await textOf(west).toBe(east.text.toJSON())
  await expect.poll(() => east).toMatchObject({ status: 'connected', synced: true, saved: true, errors: [] })
})

test('a document that comes from a cache stores only what is new, and destroying a provider saves first', async () => {
  const first = open(spaces[0], 'cached')
  first.text.insert(0, noise(50_000))
  expect(await first.destroy()).toBe(true)
  const sizes = await rowSizes('cached')

  first.text.delete(0, 49_999)
  const second = open(spaces[1], 'cached', first.doc, { connect: false })
  expect(second).toMatchObject({ status: 'disconnected', saved: false })
  second.connect()
  second.text.insert(0, noise(10))
  second.doc.destroy()
  await second.flush()
  expect(await rowSizes('cached')).toEqual(sizes)
  expect(await storedText('cached')).toHaveLength(11)

  const unsent = open(spaces[1], 'cached', new Y.Doc(), { connect: false })
  unsent.text.insert(0, 'never')
  expect(await unsent.destroy()).toBe(false)
  await expect(unsent.flush()).rejects.toThrow(/destroyed before/)
  await open(own, 'cached').clearData()
  expect(await storedText('cached')).toBe('')
})

test('edits that are replayed before the document that they build on has loaded are saved', async () => {
  const first = open(spaces[0], 'replayed')
  first.text.insert(0, 'abc')
  await first.destroy()
  const edits = []
  first.doc.on('update', (update) => edits.push(update))
  first.text.delete(0, 1)
  first.text.insert(2, 'd')

  const doc = new Y.Doc()
  Y.applyUpdate(doc, edits[0])
  const second = open(spaces[1], 'replayed', doc)
  Y.applyUpdate(doc, edits[1])
  await second.flush()
  expect(await storedText('replayed')).toBe('bcd')
})

test('a read token follows a document, and an edit with it is refused aloud', async () => {
  const writer = open(spaces[0], 'read')
  writer.text.insert(0, 'one')
  await writer.flush()
  const cached = new Y.Doc()
  Y.applyUpdate(cached, Y.encodeStateAsUpdate(writer.doc))
  const reader = await open(await ring.nodes[1].spaces.open(own.share()), 'read', cached).whenSynced
  writer.text.insert(3, ' two'.repeat(2000))
  await textOf(reader).toBe(writer.text.toJSON())
  expect(reader).toMatchObject({ saved: true, errors: [] })

  reader.text.insert(0, '!')
  await expect(reader.flush()).rejects.toThrow(/read token/)
  expect(reader).toMatchObject({ saved: false, synced: true, errors: [{ name: 'NotAuthorizedError' }] })
})

test('values that are no Yjs updates are reported once, and do not close the document', async () => {
  await own.records.put('yjs/junk', 'not an update')
  await (await own.tables.open('yjs/junk')).put('row', 'nor this')
  const writer = await open(spaces[0], 'junk').whenSynced
  writer.text.insert(0, 'sound')
  await writer.flush()
  expect(writer.errors.map(String)).toEqual([expect.stringMatching(/not a Yjs update/)])
  expect(await storedText('junk')).toBe('sound')
})

test('in a space that syncs later, recent edits leave the record only once the ring has the table', async () => {
  const inRing = Promise.withResolvers()
  onTestFinished(() => inRing.resolve())
  const synced = vi.fn(() => inRing.promise)
  const writer = open({ ...spaces[0], synced }, 'later')
  for (let paste = 0; paste < 4; paste++) {
    writer.text.insert(0, noise(3000))
    await writer.flush()
  }
  expect(synced).toHaveBeenCalledOnce()
  expect(await own.records.get('yjs/later')).toBeDefined()
  inRing.resolve()
  await expect.poll(() => own.records.get('yjs/later')).toBeUndefined()
  expect(await storedText('later')).toBe(writer.text.toJSON())
})

test('wrong arguments are refused at once', () => {
  const doc = new Y.Doc()
  expect(() => new RingstoreProvider(Promise.resolve(own), 'a', doc)).toThrow(/Await it/)
  expect(() => new RingstoreProvider(own, doc)).toThrow(/needs a name/)
  expect(() => new RingstoreProvider(own, 'a', {})).toThrow(/takes a Y\.Doc/)
  expect(() => new RingstoreProvider(own, 'a', doc, { awareness: {} })).toThrow(/no option "awareness"/)
})

test('a bundle has one copy of yjs, and none unless it imports the provider', async () => {
  const resolveDir = fileURLToPath(new URL('../..', import.meta.url))
  async function copiesIn(contents) {
    const options = { bundle: true, format: 'esm', write: false, metafile: true }
    const { metafile } = await build({ stdin: { contents, resolveDir }, ...options })
    return Object.keys(metafile.inputs).filter((path) => path.includes('node_modules/yjs/')).length
  }
  expect(await copiesIn("export * from 'ringstore/yjs'; export * from 'yjs'")).toBe(1)
  expect(await copiesIn("export * from 'ringstore'")).toBe(0)
})
