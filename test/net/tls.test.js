import { randomBytes } from 'node:crypto'
import { once } from 'node:events'
import { connect } from 'node:net'
import * as tls from 'node:tls'
import { generateKeyPair } from '@libp2p/crypto/keys'
import { peerIdFromPrivateKey } from '@libp2p/peer-id'
import { expect, test } from 'vitest'
import { certificateOf } from '../../src/net/tls/certificate.ts'
import { app, clientOf, folder, node, testnet } from '../support/nodes.js'
import { portOf, slowLink } from '../support/proxy.js'

const encryptionOf = (libp2p) => libp2p.getConnections().map(({ encryption }) => encryption)

/** Agrees on the protocol by hand, and then starts TLS with these credentials. */
async function shakeHands(member, credentials) {
  const socket = connect(portOf(member), '127.0.0.1')
  const proposal = Buffer.from('\x13/multistream/1.0.0\n\x11/ringstore/tls/1\n')
  socket.write(proposal)
  for (let heard = 0; heard < proposal.length;) heard += (await once(socket, 'data'))[0].length
  const secured = tls.connect({ socket, rejectUnauthorized: false, ...credentials })
  const closed = new Promise((resolve) => secured.on('error', () => {}).once('close', resolve))
  secured.resume()
  return { secured, closed }
}

test.for(['/ip4/127.0.0.1/tcp/0', '/ip4/127.0.0.1/tcp/0/ws'])('standalone nodes use TLS on %s', async (address) => {
  const member = await node({ dataDir: folder(), found: true, listen: [address] })
  const client = await clientOf(member)
  const bytes = randomBytes(2 ** 21)
  expect(bytes.equals(await client.blocks.get(await client.blocks.put(bytes)))).toBe(true)
  expect(encryptionOf(client.libp2p)).toEqual(['/ringstore/tls/1'])
})

test('any other libp2p node gets noise, whichever side dials', async () => {
  const [member] = (await testnet(1)).nodes
  const [caller, callee] = [await app(), await app()]
  expect((await caller.dial(member.libp2p.getMultiaddrs())).encryption).toBe('/noise')
  expect((await member.libp2p.dial(callee.getMultiaddrs())).encryption).toBe('/noise')
})

test('a dial fails when another peer answers than the one named', async () => {
  const [one, other] = (await testnet(2)).nodes
  const absent = peerIdFromPrivateKey(await generateKeyPair('Ed25519'))
  const address = other.libp2p.getMultiaddrs()[0].decapsulateCode(421).encapsulate(`/p2p/${absent.toString()}`)
  await expect(one.libp2p.dial(address)).rejects.toThrow(`another peer, ${other.libp2p.peerId.toString()}, answered`)
})

test('a caller is known by the key of its certificate, and one with none is turned away', async () => {
  const [member] = (await testnet(1)).nodes
  await (
    await shakeHands(member, {})
  ).closed
  expect(member.libp2p.getPeers()).toEqual([])

  const key = await generateKeyPair('Ed25519')
  const { secured } = await shakeHands(member, certificateOf(key))
  await expect.poll(() => member.libp2p.getPeers().map(String)).toEqual([peerIdFromPrivateKey(key).toString()])
  secured.destroy()
  await expect.poll(() => member.libp2p.getPeers()).toEqual([])
})

test('a block that takes longer to arrive than a silent host is given still arrives', async () => {
  const member = await node({ dataDir: folder(), found: true })
  const bytes = randomBytes(2 ** 21)
  const cid = await member.blocks.put(bytes)
  const link = await slowLink(portOf(member), { bytesPerSecond: 280_000 })
  const reader = await node({ invite: await member.invite({ role: 'writer' }), listen: [], bootstrap: [link.address] })
  expect(bytes.equals(await reader.blocks.get(cid))).toBe(true)
  expect(link.carriedBytes()).toBeGreaterThan(bytes.length)
})
