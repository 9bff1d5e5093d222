import { hostname } from 'node:os'
import { expect, onTestFinished, test } from 'vitest'
import { hostsNamed } from '../../src/ring/member.ts'
import { clientOf, folder, node, sessionOf, testnet } from '../support/nodes.js'
import { Workspace } from '../support/processes.js'

const idOf = ({ libp2p }) => libp2p.peerId.toString()
const namesSeenBy = async (reader) => (await reader.survey()).members.map(({ name }) => name).sort()
const BAD_NAMES = ['', 'two\nlines', 'a\u2028b', 'x'.repeat(65), 'gpj.\u202eexe', 'a\u200fb', '\u001b[2J', 'Lost']

test('members and writers see the names of hosts, and a guest cannot read them', async () => {
  const ring = await testnet(2, { each: (index) => (index === 0 ? { name: ' Büro NAS ' } : {}) })
  const [first, second] = ring.nodes
  for (const reader of [first, second, await clientOf(first)])
    expect(await namesSeenBy(reader)).toEqual(['Büro NAS', hostname()].sort())
  expect(await first.status()).toMatchObject({ name: 'Büro NAS' })

  const guest = await node({ invite: await first.invite({ role: 'guest' }), listen: [] })
  const known = await sessionOf(guest).chord.members()
  expect(known.map(({ name }) => name)).toEqual([undefined, undefined])
  for (const { record } of known) expect(Buffer.from(record).includes('Büro')).toBe(false)
  expect((await guest.status()).name).toBeUndefined()
})

test('in an open ring a host has only a name that it is given', async () => {
  const ring = await testnet(1, { open: true })
  await ring.add({ name: 'chosen' })
  await expect.poll(() => namesSeenBy(ring.nodes[0])).toEqual(['chosen', undefined])
})

test("a bad name is refused as one's own, and ignored in a record", async () => {
  for (const name of [...BAD_NAMES, 7])
    await expect(node({ dataDir: folder(), found: true, name })).rejects.toThrow("A node's name is one line")
  const { chord } = sessionOf((await testnet(1)).nodes[0])
  const sign = (name) => chord.view.memberRecords.sign({ ...chord.self, name })
  for (const name of BAD_NAMES) expect(await sign(name)).toMatchObject({ host: chord.self.host, name: undefined })
  expect(await sign('🙂'.repeat(64))).toMatchObject({ name: '🙂'.repeat(64) })
})

test('a host is found by its name or a part of its peer id, and a name cannot stand in for a peer id', () => {
  const [a, b, c, d] = [
    { host: '12D3KooWAaaa1111', name: 'Café' },
    { host: '12D3KooWBbbb2222', name: '12D3KooWAaaa1111' },
    { host: '12D3KooWCccc3333', name: '2222' },
    { host: '12D3KooWDddd4444' },
  ]
  const find = (text) => hostsNamed([a, b, c, d], text)
  for (const text of [' CAFE\u0301 ', a.host, '12D3KooWA', '1111', '12D3…1111', '12D3...1111'])
    expect(find(text)).toEqual([a])
  expect(find('2222')).toEqual([b, c])
  expect(find('12D3')).toHaveLength(4)
  for (const text of ['', '4', '…', 'caf', 'undefined']) expect(find(text)).toEqual([])
})

test('forget takes a name, unless several hosts have it', async () => {
  const ring = await testnet(3, { each: (index) => ({ name: index === 0 ? 'desk' : 'laptop' }) })
  const [desk, ...laptops] = ring.nodes
  for (const laptop of laptops) await ring.kill(laptop)
  for (const laptop of laptops) await expect(desk.forget('Laptop')).rejects.toThrow(idOf(laptop))
  await expect(desk.forget('desk')).rejects.toThrow(/^desk .* is alive/)
  await expect(desk.forget('tablet')).rejects.toThrow('knows no host tablet')
  expect(await desk.forget(idOf(laptops[0]).slice(-8))).toEqual([idOf(laptops[0])])
  expect(await desk.forget('LAPTOP')).toEqual([idOf(laptops[1])])
})

test('the command line remembers a name, changes it at a restart, and shows it', async () => {
  const workspace = new Workspace()
  onTestFinished(() => workspace.close())
  const desk = await workspace.startNode('--name', 'desk')
  const dataDir = folder()
  const laptop = await node({ dataDir, invite: await desk.text('invite'), name: 'laptop' })
  await desk.process.printed('stderr', new RegExp(`laptop \\(${idOf(laptop)}\\) has joined`))
  await desk.process.kill('SIGTERM')
  await desk.start()
  await laptop.stop()
  const renamed = await node({ dataDir, name: 'old laptop' })
  await expect.poll(async () => (await desk.run('members')).stdout).toContain(`${idOf(renamed)}  old laptop`)
  await renamed.stop()
  await expect.poll(async () => (await desk.status()).lost).toHaveLength(1)
  expect(await desk.text('status')).toMatch(/^Name +desk\n[^]*Lost +old laptop \(12D3/)
  expect((await desk.run('doctor')).stdout).toMatch(/This node, desk, .*Missing: old laptop \(12D3…/)
  expect(await desk.text('forget', 'Old Laptop')).toBe(idOf(renamed))
})
