import { randomBytes } from 'node:crypto'
import { expect, onTestFinished, test, vi } from 'vitest'
import { ABSENT, clientOf, expectCopies, expectReadable, putMany, sessionOf, testnet } from '../support/nodes.js'
import { LOOPBACK, Workspace } from '../support/processes.js'

/** Hosts in this process, and one in a process of its own, which can be frozen. */
async function ringWithProcess(others) {
  const workspace = new Workspace()
  onTestFinished(() => workspace.close())
  const [founder] = (await testnet(others)).nodes
  const invite = await founder.invite()
  const { process } = await workspace.folder().start(...LOOPBACK, '--join', invite)
  const settled = async () => (await founder.survey()).members.filter(({ state }) => state === 'settled').length
  await expect.poll(settled).toBe(others + 1)
  return { founder, child: process.child }
}

/** A caller that waited a frozen host out would have found it silent, and would list it as lost. */
async function expectNoWait({ founder, child }, work) {
  await expect.poll(async () => (await founder.status()).lost).toEqual([])
  child.kill('SIGSTOP')
  const result = await work()
  expect((await founder.status()).lost).toEqual([])
  child.kill('SIGCONT')
  // This waits for every live host, so the next step starts with no call left over.
  await founder.survey()
  return result
}

test('writes, reads and lists end before a frozen host is known to be silent', async () => {
  const ring = await ringWithProcess(3)
  const { founder } = ring
  const blocks = await putMany(founder, 30)
  await founder.records.put('kept', 'value')

  // More than a node may have in unfinished writes, so copies that are owed to the frozen host must not hold it up.
  const content = randomBytes(28 * 1024 * 1024)
  let receipt
  await expectNoWait(ring, () => founder.files.add(content, { onReceipt: (given) => (receipt = given) }))
  expect(receipt).toEqual({ copies: 3, degraded: false })

  await expectNoWait(ring, async () => {
    expect(await founder.pins.list()).toHaveLength(2)
    expect((await Array.fromAsync(founder.records.list())).map(({ key }) => key)).toEqual(['kept'])
  })
  await expectNoWait(ring, async () => {
    await expectReadable(founder, blocks)
    expect(await founder.blocks.has(ABSENT)).toBe(false)
    for (let index = 0; index < 20; index++) expect(await founder.records.get(`absent ${index}`)).toBeUndefined()
  })
})

test('with no host to stand in for a frozen one, an add and a count of copies end with those that are in reach', async () => {
  const ring = await ringWithProcess(2)
  let receipt
  await expectNoWait(ring, () => ring.founder.files.add('hello', { onReceipt: (given) => (receipt = given) }))
  expect(receipt).toEqual({ copies: 2, degraded: false })
  const [{ cid }] = await putMany(ring.founder, 1)
  expect(await expectNoWait(ring, () => ring.founder.blocks.copies(cid))).toBe(2)
})

test('a holder that only seemed frozen is sent its copy, though no write waits for it', async () => {
  const { nodes } = await testnet(3)
  const client = await clientOf(nodes[0])
  const { chord } = sessionOf(client)
  const busy = (await nodes[2].status()).peerId
  vi.spyOn(chord.peers, 'responsiveness').mockImplementation(({ host }) => (host === busy ? 'frozen' : 'answering'))
  const blocks = await putMany(client, 5)
  await expectCopies(nodes[0], blocks, 3)
  expect((await nodes[2].status()).repairedBytes).toBe(0)
})
