import { randomBytes } from 'node:crypto'
import { expect, test } from 'vitest'
import { clientOf, folder, LISTEN, node, testnet, text } from '../support/nodes.js'

async function emptyTrash(nodes) {
  for (const each of nodes) await each.gc()
}

test("the pin of a table, list or graph cannot be ended or given a lifetime, whatever a file's may be called", async () => {
  const [member] = (await testnet(1)).nodes
  const table = await member.tables.open('scores', { codec: 'text' })
  await table.put('key', 'value')
  await (await member.tables.openList('log')).append('first')
  await (await member.tables.openGraph('friends')).add('a', 'knows', 'b')
  const pins = await member.pins.list()
  expect(pins).toHaveLength(3)
  for (const { id } of pins) {
    await expect(member.pins.remove(id)).rejects.toThrow(
      /keeps the (table "scores"|list "log"|graph "friends").*destroy\(\)/,
    )
    await expect(member.pins.renew(id, { ttlMs: 1 })).rejects.toThrow('destroy()')
  }
  expect(await member.pins.list()).toEqual(pins)

  await expect(member.pins.create({ name: '(the volume)' })).rejects.toThrow('Pick another')
  await member.files.remove(await member.files.add('a file', { name: '(the table scores)' }))
  await table.destroy()
  const retired = pins.find(({ name }) => name.includes('scores'))
  await expect(member.pins.restore(retired)).rejects.toThrow('would bring nothing back')
  expect(await member.pins.list()).toHaveLength(2)
})

test('a put or an add under a pin that another node has just removed fails', async () => {
  const { nodes } = await testnet(3)
  const [writer, remover] = [await clientOf(nodes[0]), nodes[1]]
  for (const write of [(pin) => writer.blocks.put('late', { pin }), (pin) => writer.files.add('late', { pin })]) {
    const pin = await writer.pins.create()
    await writer.blocks.put('early', { pin })
    await remover.pins.remove(pin)
    await expect(write(pin)).rejects.toThrow('has ended')
  }
})

test('an add fails if its pin is removed after it has sent all its blocks but one', async () => {
  const { nodes } = await testnet(3)
  const [writer, remover] = nodes
  async function* content() {
    yield randomBytes(3 * 2 ** 20)
    for (const pin of await remover.pins.list()) await remover.pins.remove(pin)
  }
  await expect(writer.files.add(content())).rejects.toThrow('has ended')
  await expect(writer.files.add(content(), { pin: await writer.pins.create() })).rejects.toThrow('has ended')
})

test('puts move to one new pin when another node has just removed the standing one', async () => {
  const { nodes } = await testnet(3)
  const writer = await clientOf(nodes[0])
  const texts = Array.from({ length: 20 }, (_, index) => `block ${index}`)
  const first = await writer.blocks.put('first', { everyHolder: true })
  await nodes[1].pins.remove((await nodes[1].pins.list())[0])
  const cids = await Promise.all(texts.map((each) => writer.blocks.put(each, { everyHolder: true })))

  await emptyTrash(nodes)
  expect(await nodes[2].blocks.has(first)).toBe(false)
  expect(await Promise.all(cids.map(async (cid) => text(await nodes[2].blocks.get(cid))))).toEqual(texts)
  expect(await writer.pins.list()).toHaveLength(1)
})

test('a put survives the removal of its pin that the only host in reach has missed', async () => {
  const dataDir = folder()
  const net = await testnet(3, { dataDir })
  const [a, b, c] = net.nodes
  const restart = (index, bootstrap) => node({ dataDir: `${dataDir}/${index}`, listen: LISTEN, bootstrap })
  const pin = await c.pins.create({ w: 3 })
  await c.stop()
  await a.pins.remove(pin)
  await Promise.all([a.stop(), b.stop()])

  const alone = await restart(2)
  const cid = await alone.blocks.put('late', { pin, w: 1 })
  const addresses = alone.libp2p.getMultiaddrs().map(String)
  const nodes = [alone, await restart(0, addresses), await restart(1, addresses)]
  await expect.poll(() => alone.blocks.copies(cid)).toBe(3)
  await expect.poll(() => emptyTrash(nodes).then(() => 'done')).toBe('done')
  expect(await nodes[1].pins.get(pin)).toMatchObject({ state: 'kept' })
  expect(text(await nodes[1].blocks.get(cid))).toBe('late')
})
