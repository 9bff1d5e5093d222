// The ring knows when an arc has lost all its holders, and says so until someone acknowledges it.

import { randomBytes } from 'node:crypto'
import { copyFileSync, readdirSync, statSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { readAccess } from '../../src/control/access.ts'
import { ABSENT, clientOf, expectReadable, folder, node, putMany, sessionOf, testnet, text } from '../support/nodes.js'
import { LOOPBACK, Workspace } from '../support/processes.js'

const SOON = { repairDelayMs: 1000 }
const idOf = ({ libp2p }) => libp2p.peerId.toString()
const healthOf = async (member) => (await member.survey()).health
const stop = (members) => Promise.all(members.map((member) => member.stop()))

async function expectState(member, state) {
  await expect.poll(async () => (await healthOf(member)).state, { interval: 200 }).toBe(state)
}

async function expectWrittenOff(member, hosts) {
  const states = async () => (await member.survey()).members.filter(({ peerId }) => hosts.map(idOf).includes(peerId))
  await expect.poll(async () => (await states()).filter(({ state }) => state !== 'lost'), { interval: 200 }).toEqual([])
}

/** A ring on disk, split into the holders of one target and the rest. */
async function ringAround(target, count, options) {
  const dataDir = folder()
  const { nodes } = await testnet(count, { dataDir, ...options })
  await expectState(nodes[0], 'safe')
  const { holders } = await nodes[0].trace(target)
  const folderOf = (member) => join(dataDir, `${nodes.indexOf(member)}`)
  const [holding, rest] = [true, false].map((holds) => nodes.filter((one) => holders.includes(idOf(one)) === holds))
  const restart = (member) => node({ dataDir: folderOf(member), bootstrap: rest.flatMap(addressesOf) })
  return { holding, rest, folderOf, restart }
}

function addressesOf({ libp2p }) {
  return libp2p.getMultiaddrs().map(String)
}

test('when three of six hosts are forgotten, every report says that data is lost until that is acknowledged', async () => {
  const workspace = new Workspace()
  onTestFinished(() => workspace.close())
  const { nodes } = await testnet(5)
  const watcher = await workspace.folder().start(...LOOPBACK, '--join', await nodes[0].invite())
  const blocks = await putMany(nodes[0], 60)
  await expect.poll(async () => (await nodes[0].status()).members).toBe(6)
  await expectState(nodes[0], 'safe')
  const placed = await Promise.all(blocks.map(async ({ cid }) => ({ cid, ...(await nodes[0].trace({ cid })) })))
  const { cid, holders } = placed.find((block) => block.holders.every((peerId) => nodes.map(idOf).includes(peerId)))
  const survivor = nodes.find((member) => !holders.includes(idOf(member)))
  await stop(nodes.filter((member) => holders.includes(idOf(member))))

  await expect.poll(async () => (await watcher.run('members')).status).toBe(1)
  const page = async (path) => fetch((await readAccess(watcher.dataDir)).url + path)
  await expect.poll(async () => (await page('/metrics')).text()).toMatch(/^ringstore_missing_copies\{.*\} [1-9]/m)
  const lost = expect.stringMatching(/Data may be lost: about \d+% of it .* under "losses"/)
  expect(await watcher.run('forget', '--lost')).toMatchObject({ status: 0, stderr: lost })
  expect(await watcher.run('members')).toMatchObject({ status: 1, stdout: lost })
  await expect(survivor.blocks.get(cid)).rejects.toMatchObject({ name: 'NotFoundError' })

  await watcher.process.kill()
  await watcher.start()
  expect((await watcher.status()).losses).toContainEqual(expect.objectContaining({ state: 'open' }))
  expect(await watcher.run('doctor')).toMatchObject({ status: 1, stdout: lost })
  expect(await watcher.run('status')).toMatchObject({ status: 0, stdout: lost })
  expect((await page('/health')).status).toBe(503)
  expect(await (await page('/health')).json()).toMatchObject({ ok: false, state: 'lost', reason: lost })
  await expect.poll(async () => (await page('/health?only=serving')).status).toBe(200)
  expect(await (await page('/metrics')).text()).toMatch(/^ringstore_lost_arcs\{.*\} [1-9]/m)
  expect(await watcher.run('losses')).toMatchObject({ status: 1, stdout: expect.stringContaining(holders[0]) })

  const [joiner, client] = [
    await node({ dataDir: folder(), invite: await survivor.invite() }),
    await clientOf(survivor),
  ]
  const states = async (member) => new Set((await member.losses.list()).map(({ state }) => state))
  await expect.poll(() => states(joiner)).toEqual(new Set(['open']))
  expect(await healthOf(client)).toMatchObject({ state: 'lost', summary: lost })
  await expect(client.losses.acknowledge()).rejects.toMatchObject({ name: 'NotAuthorizedError' })

  expect(await watcher.text('losses', '--acknowledge')).toMatch(/acknowledged/)
  await expectState(joiner, 'safe')
  expect(await states(client)).toEqual(new Set(['acknowledged']))
  await expect.poll(async () => (await watcher.run('members')).status).toBe(0)
  await expect.poll(async () => (await page('/health')).status).toBe(200)
})

test('what only written-off hosts have is unavailable and never absent, and the loss ends when they return', async () => {
  const { holding, rest, restart } = await ringAround({ key: 'k' }, 7, SOON)
  const [reader] = rest
  await reader.records.put('k', 'before')
  await stop(holding)
  await expectWrittenOff(reader, holding)

  const unavailable = { name: 'UnavailableError', message: expect.stringMatching(/only copies may be on .*"forget"/) }
  await expect(reader.records.get('k')).rejects.toMatchObject(unavailable)
  await expect(Array.fromAsync(reader.records.list())).rejects.toMatchObject(unavailable)
  await expectState(reader, 'lost')
  expect((await reader.losses.list()).flatMap(({ awaited }) => awaited)).not.toEqual([])
  await expectReadable(reader, await putMany(reader, 40))

  await Promise.all(holding.map(restart))
  await expectState(reader, 'safe')
  expect(text((await reader.records.get('k')).value)).toBe('before')
  expect(new Set((await reader.losses.list()).map(({ state }) => state))).toEqual(new Set(['recovered']))
})

test('a holder that was away does not vouch for an arc whose other holders were then written off', async () => {
  const { holding, rest, restart } = await ringAround({ cid: ABSENT }, 5)
  const [away, ...others] = holding
  const [reader] = rest
  await away.stop()
  const countedOn = (member) =>
    sessionOf(member)
      .replicator.custody.records.all()
      .flatMap(({ value }) => value.copySets.flatMap(({ whole }) => whole.map(({ host }) => host)))
  await expect.poll(() => rest.flatMap(countedOn)).not.toContain(idOf(away))
  await stop(others)
  // The repair delay is cut short only now, so that the holder which was away is never written off itself.
  for (const member of [await restart(away), ...rest]) {
    const { chord } = sessionOf(member)
    Object.assign(chord.parts.settings, SOON)
    chord.retrySilent()
  }
  await expectWrittenOff(reader, others)
  await expectState(reader, 'lost')
  await expect(reader.blocks.get(ABSENT)).rejects.toMatchObject({ name: 'UnavailableError' })

  await reader.losses.acknowledge()
  await expectState(reader, 'safe')
  await expect(reader.blocks.get(ABSENT)).rejects.toMatchObject({ name: 'NotFoundError' })
})

test('a host that was off reports a loss if all that could say what it missed are forgotten, until they return', async () => {
  const dataDir = folder()
  const [a, b, c] = (await testnet(3, { dataDir })).nodes
  const restart = (index) => node({ dataDir: join(dataDir, `${index}`) })
  await expectState(a, 'safe')
  await c.stop()
  await a.records.put('k', 'value')
  await stop([a, b])
  const alone = await restart(2)
  await expect.poll(async () => (await alone.status()).lost).toHaveLength(2)
  await alone.forget('lost')
  expect(await alone.losses.list()).toMatchObject([
    { state: 'open', cause: 'absence', hosts: expect.arrayContaining([a, b].map(idOf)) },
  ])
  expect(await healthOf(alone)).toMatchObject({ state: 'lost', summary: expect.stringMatching(/hosts were off/) })

  await node({ dataDir: join(dataDir, '0'), bootstrap: addressesOf(alone) })
  await expect.poll(() => alone.losses.list()).toMatchObject([{ state: 'recovered' }])
  await expect.poll(async () => text((await alone.records.get('k')).value)).toBe('value')
})

test('a ring that loses two of five hosts at once, and then more one by one, needs no operator', async () => {
  const ring = await testnet(5, SOON)
  const [first, second, third, fourth, fifth] = ring.nodes
  const blocks = await putMany(first, 40)
  await expectState(first, 'safe')
  await stop([first, second])
  await expectWrittenOff(fifth, [first, second])
  await expectState(fifth, 'safe')
  await expect(fifth.blocks.get(ABSENT)).rejects.toMatchObject({ name: 'NotFoundError' })

  const [last] = await Promise.all([ring.add(), ring.add(), ring.add()])
  await ring.settled()
  for (const part of [() => third.stop(), () => fourth.leave(), () => fifth.stop()]) {
    await expectState(last, 'safe')
    await part()
  }
  await expectWrittenOff(last, [third, fifth])
  await expectState(last, 'safe')
  expect(await last.losses.list()).toEqual([])
  await expectReadable(last, blocks)
})

test('holders that all come back wiped are a loss, though no host is missing', async () => {
  const { holding, rest, folderOf } = await ringAround({ key: 'k' }, 4, { replicas: 2 })
  await rest[0].records.put('k', 'value')
  await stop(holding)
  const invite = await rest[0].invite()
  for (const member of holding) {
    const dataDir = folder()
    copyFileSync(join(folderOf(member), 'identity.key'), join(dataDir, 'identity.key'))
    copyFileSync(join(folderOf(member), 'ringstore.version'), join(dataDir, 'ringstore.version'))
    await node({ dataDir, invite })
  }
  await expectState(rest[0], 'lost')
  const losses = await rest[0].losses.list()
  expect(new Set(losses.flatMap(({ hosts }) => hosts))).toEqual(new Set(holding.map(idOf)))
  expect(losses.flatMap(({ awaited }) => awaited)).toEqual([])
  await expect(rest[0].records.get('k')).rejects.toMatchObject({ name: 'UnavailableError' })
})

test('a damaged copy is counted, and is a loss only if no host has another', async () => {
  const dataDir = folder()
  const { nodes } = await testnet(2, { dataDir, replicas: 2 })
  const cid = await nodes[0].blocks.put(randomBytes(500_000), { everyHolder: true })
  function rot(index) {
    const bodies = join(dataDir, `${index}`, 'store', 'bodies')
    for (const path of readdirSync(bodies, { recursive: true }).map((name) => join(bodies, name)))
      if (statSync(path).isFile()) writeFileSync(path, randomBytes(statSync(path).size))
  }
  rot(1)
  await expect.poll(async () => (await nodes[0].blocks.copies(cid), (await nodes[1].status()).damagedCopies)).toBe(1)
  await expectState(nodes[0], 'safe')
  expect(await healthOf(nodes[0])).toMatchObject({ losses: [], warnings: [{ kind: 'damage', peerId: idOf(nodes[1]) }] })

  for (const index of [0, 1]) rot(index)
  await nodes[0].blocks.copies(cid).catch(() => undefined)
  await expectState(nodes[0], 'lost')
  expect((await healthOf(nodes[1])).summary).toMatch(/only copy of some of it was damaged/)
  await expect.poll(() => nodes[0].blocks.get(ABSENT).catch((error) => error)).toMatchObject({ name: 'NotFoundError' })
})
