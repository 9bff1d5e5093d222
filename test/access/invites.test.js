import { expect, onTestFinished, test, vi } from 'vitest'
import { formatInvite, parseInvite } from '../../src/access/invite.ts'
import { Grant, Signed } from '../../src/access/pb/access.ts'
import { expectReadable, folder, node, putMany, sessionOf, testnet } from '../support/nodes.js'

test('an invite works when pasted with quotes, line breaks or capitals', async () => {
  const invite = await (await testnet(1)).nodes[0].invite()
  for (const pasted of [` "${invite}"\r\n`, `“${invite}”`, invite.replace(/.{60}/g, '$&\n  '), invite.toUpperCase()]) {
    expect(parseInvite(pasted)).toEqual(parseInvite(invite))
  }
})

test('an invite that is cut short, mistyped or something else is refused with the cause', async () => {
  const invite = await (await testnet(1)).nodes[0].invite()
  const mistyped = invite.slice(0, 40) + (invite[40] === 'a' ? 'b' : 'a') + invite.slice(41)
  for (const damaged of [invite.slice(0, -8), invite.slice(0, 12), mistyped, `${invite}!`]) {
    await expect(node({ invite: damaged })).rejects.toThrow('damaged or cut short')
  }
  await expect(node({ invite: 'hello' })).rejects.toThrow('not an invite')
})

test('a writer reads and writes, but stores nothing and invites nobody', async () => {
  const [member] = (await testnet(2)).nodes
  const writer = await node({ invite: await member.invite({ role: 'writer' }), dataDir: folder() })
  await expectReadable(member, await putMany(writer, 10))
  expect(await writer.status()).toMatchObject({ role: 'client', members: 2, storedBytes: 0 })
  await expect(writer.invite()).rejects.toMatchObject({ name: 'NotAuthorizedError' })
})

test('a writer cannot raise its own role', async () => {
  const [member] = (await testnet(1)).nodes
  const invite = parseInvite(await member.invite({ role: 'writer' }))
  const { payload, signature } = Signed.decode(invite.grant)
  const grant = Signed.encode({ payload: Grant.encode({ ...Grant.decode(payload), role: 2 }), signature })
  await expect(node({ invite: formatInvite({ ...invite, grant }) })).rejects.toThrow('not signed by this ring')
})

test("a member invite without a data folder makes a client, which has none of a member's powers", async () => {
  const [member] = (await testnet(1)).nodes
  const invite = await member.invite()
  const client = await node({ invite })
  expect(await client.status()).toMatchObject({ role: 'client', members: 1 })
  expect(sessionOf(client).keyring.seed).toBeUndefined()
  await client.records.put('k', 'v')
  await expect(client.invite()).rejects.toThrow('this node stores nothing')
  await expect(client.invite({ role: 'writer' })).rejects.toThrow('this node stores nothing')
  await member.invites.revoke(invite)
  await expect(client.records.put('k', 'w')).rejects.toThrow('The invite has been revoked')
})

test('an expired invite lets nobody in, and shuts out a writer that came with it', async () => {
  const [member] = (await testnet(1)).nodes
  const expired = await member.invite({ expiresInMs: 1 })
  await expect(node({ invite: expired, dataDir: folder() })).rejects.toThrow('The invite expired at')

  const writer = await node({ invite: await member.invite({ role: 'writer', expiresInMs: 3_600_000 }) })
  const cid = await writer.blocks.put('in time')
  vi.useFakeTimers({ toFake: ['Date'], now: Date.now() + 7_200_000 })
  onTestFinished(() => vi.useRealTimers())
  await expect(writer.blocks.put('too late')).rejects.toMatchObject({ name: 'NotAuthorizedError' })
  await expect(writer.blocks.get(cid)).rejects.toMatchObject({ name: 'NotAuthorizedError' })
})
