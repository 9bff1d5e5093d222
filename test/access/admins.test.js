import { expect, test } from 'vitest'
import { ROLES, signedGrant } from '../../src/access/grant.ts'
import { formatInvite, parseInvite } from '../../src/access/invite.ts'
import { Grant, Signed } from '../../src/access/pb/access.ts'
import { sign } from '../../src/access/signatures.ts'
import { clientOf, folder, node, sessionOf, testnet } from '../support/nodes.js'

const NAMES = ['founder', 'ann', 'bob', 'eve']
const namesOf = (admins) => admins.map(({ hosts }) => hosts.map(({ name }) => name).join())
const named = (count) => testnet(count, { each: (index) => ({ name: NAMES[index] }) })

test('only an admin expels the hosts of others, and never those of a senior', async () => {
  const ring = await named(4)
  const [founder, ann, bob, eve] = ring.nodes
  const cid = await eve.blocks.put('it stays', { everyHolder: true })
  await expect(ann.expel('eve')).rejects.toThrow("Only an admin can expel another user's node")
  await expect(ann.admins.add('ann')).rejects.toThrow('Only an admin')
  await expect(ann.setReplicas(4)).rejects.toThrow('Only an admin')
  await expect(founder.expel('founder')).rejects.toThrow('That is this node')
  await expect(founder.expel('nobody')).rejects.toThrow('knows no member or device nobody')

  await founder.admins.add('Ann')
  await ann.admins.add('bob')
  expect(namesOf(await (await clientOf(eve)).admins.list())).toEqual(['founder', 'ann', 'bob'])
  await expect(bob.expel('ann')).rejects.toThrow('senior to you')
  await expect(ann.admins.remove('founder')).rejects.toThrow('senior to you')

  const invite = await eve.invite({ name: 'from eve' })
  const expelled = await bob.expel(eve.libp2p.peerId.toString())
  expect(expelled).toMatchObject({ name: 'eve', own: false, unheard: [] })
  expect(expelled.invites).toContainEqual(expect.objectContaining({ name: 'from eve', kept: false }))
  const bootstrap = (await founder.status()).addresses
  await expect(node({ dataDir: folder(), invite, bootstrap })).rejects.toThrow('the member that made it was expelled')
  await expect.poll(async () => (await eve.status()).offRoster).toMatch('has been expelled')
  await expect(eve.leave()).rejects.toThrow('join with a new data folder')
  expect(await ring.settled()).toMatchObject({ state: 'safe' })
  expect(await founder.blocks.copies(cid)).toBe(3)

  // What an admin has decided outlasts its office, and a restart of the whole ring.
  await founder.admins.remove('bob')
  for (const member of [founder, ann, bob, eve]) await ring.restart(member)
  expect(namesOf(await ring.nodes[1].admins.list())).toEqual(['founder', 'ann'])
  await expect(ring.nodes[3].records.put('key', 'value')).rejects.toThrow('has been expelled')
})

test('an expelled member cannot sign an invite that stays again, on better terms', async () => {
  const [founder, ann] = (await named(2)).nodes
  const invite = await ann.invite({ role: 'guest', name: 'site' })
  const { id } = (await ann.invites.list()).find(({ name }) => name === 'site')
  await founder.expel('ann', { keep: [id] })
  const bootstrap = (await founder.status()).addresses
  expect(await (await node({ invite, bootstrap })).status()).toMatchObject({ members: 1 })

  const parts = parseInvite(invite)
  const terms = Grant.decode(Signed.decode(parts.grant).payload)
  const payload = Grant.encode({ ...terms, role: ROLES.indexOf('writer'), quotaBytes: undefined })
  const { user, keyring } = sessionOf(ann)
  const grant = Signed.encode({
    payload,
    signature: await sign(user.identity.key, 'grant', signedGrant(keyring.ring, payload, true)),
  })
  await expect(node({ invite: formatInvite({ ...parts, grant }), bootstrap })).rejects.toThrow("not on the ring's list")
})

test('the last admin and the last member stay', async () => {
  const [founder, ann] = (await named(2)).nodes
  await expect(founder.admins.remove('founder')).rejects.toThrow('That is the last admin')
  const phone = await clientOf(founder)
  await phone.spaces.recover(await founder.spaces.secret())
  await phone.expel('ann')
  await expect(phone.expel('founder')).rejects.toThrow("the ring's last member")
  await expect(ann.admins.list()).resolves.toHaveLength(1)
})

test('the hosts that an expelled member let in are shown, and stay unless they came after the theft', async () => {
  const ring = await named(2)
  const [founder, ann] = ring.nodes
  const join = async (name) => node({ dataDir: folder(), invite: await ann.invite(), name })
  const early = await join('early')
  await expect.poll(async () => (await founder.status()).members).toBe(3)
  const sinceMs = Date.now() + 1
  const late = await join('late')
  await expect.poll(async () => (await founder.status()).members).toBe(4)

  const letIn = async (options) =>
    Object.fromEntries((await founder.expel('ann', options)).letIn.map(({ name, kept }) => [name, kept]))
  expect(await letIn({ dryRun: true })).toEqual({ early: true, late: true })
  expect(await letIn({ dryRun: true, sinceMs, keep: ['late'] })).toEqual({ early: true, late: true })
  await ann.records.put('key', 'a dry run changes nothing')
  expect(await letIn({ sinceMs })).toEqual({ early: true, late: false })
  await early.records.put('key', 'still in')
  await expect(late.records.put('key', 'out')).rejects.toThrow('off the roster')

  // An expulsion can be made again, to keep what the first left out.
  expect(await letIn({ sinceMs, keep: ['late'] })).toEqual({ early: true, late: true })
  await expect.poll(() => late.status()).toMatchObject({ offRoster: undefined, members: 3 })
})

test('an open ring has no roster, and its users still expel their own devices', async () => {
  const [first, second] = (await testnet(2, { open: true })).nodes
  await expect(first.admins.add('anyone')).rejects.toThrow('no roster and no admins')
  await expect(first.expel(second.libp2p.peerId.toString())).rejects.toThrow('no roster and no admins')
  await first.spaces.create('notes')
  await second.spaces.recover(await first.spaces.secret())
  const notes = await second.spaces.open('notes')
  await notes.records.put('key', 'before')
  await first.expel(second.libp2p.peerId.toString())
  await expect(notes.records.put('key', 'after')).rejects.toThrow('expelled by its user')
  expect(await (await first.spaces.open('notes')).records.get('key', { codec: 'text' })).toMatchObject({
    value: 'before',
  })
})
