import { randomBytes } from 'node:crypto'
import { createSocket } from 'node:dgram'
import { once } from 'node:events'
import { expect, onTestFinished, test } from 'vitest'
import { bindingResponse } from '../../src/net/stun-server.ts'
import { folder, node } from '../support/nodes.js'
import { portOf } from '../support/proxy.js'

const request = (id = randomBytes(12)) => Buffer.concat([Buffer.from('000100002112a442', 'hex'), id])

async function socketAt(address) {
  const socket = createSocket('udp4').bind(0, address)
  onTestFinished(() => void socket.close())
  await once(socket, 'listening')
  const answers = []
  socket.on('message', (answer) => answers.push(answer))
  return { answers, send: (bytes, port) => new Promise((sent) => socket.send(bytes, port, '127.0.0.1', sent)) }
}

test('addresses are masked as in the examples of RFC 5769', () => {
  const asked = request(Buffer.from('b7e7a701bc34d686fa87dfae', 'hex'))
  const mapped = (address) => bindingResponse(asked, { address, port: 32853 }).subarray(20).toString('hex')
  expect(mapped('192.0.2.1')).toBe('002000080001a147e112a643')
  expect(mapped('2001:db8:1234:5678:11:2233:4455:6677')).toBe('002000140002a1470113a9faa5d3f179bc25f4b5bed2b9d9')
})

test('a relay answers STUN only to the addresses of its own members, and ignores what is malformed', async () => {
  const relay = await node({ dataDir: folder(), found: true })
  const hidden = await node({ dataDir: folder(), invite: await relay.invite(), listen: [] })
  await expect.poll(() => hidden.status()).toMatchObject({ reach: { state: 'relayed' } })
  const [member, stranger] = await Promise.all([socketAt('127.0.0.1'), socketAt('127.0.0.2')])

  await stranger.send(request(), portOf(relay))
  for (const bytes of [Buffer.alloc(3), Buffer.alloc(20), request()]) await member.send(bytes, portOf(relay))
  await expect.poll(() => member.answers).toHaveLength(1)
  expect(stranger.answers).toEqual([])
})
