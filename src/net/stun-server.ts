import { createSocket, type RemoteInfo, type Socket } from 'node:dgram'
import { once } from 'node:events'
import { multiaddr } from '@multiformats/multiaddr'
import QuickLRU from 'quick-lru'
import { MAX_STUN_CLIENTS, MINUTE_MS, SECOND_MS, STUN_ANSWERS_PER_SECOND } from '../limits.ts'

const HEADER_BYTES = 20
const BINDING_REQUEST = 0x0001
const BINDING_SUCCESS = 0x0101
const MAGIC_COOKIE = 0x2112a442
const XOR_MAPPED_ADDRESS = 0x0020

/** The answer to a Binding request of RFC 8489, which tells the sender its own address. Anything else gets none. */
export function bindingResponse(request: Buffer, from: Pick<RemoteInfo, 'address' | 'port'>): Buffer | undefined {
  if (request.length < HEADER_BYTES || request.readUInt16BE(2) !== request.length - HEADER_BYTES) return undefined
  if (request.readUInt16BE(0) !== BINDING_REQUEST || request.readUInt32BE(4) !== MAGIC_COOKIE) return undefined
  const six = from.address.includes(':')
  const ip = multiaddr(`/ip${six ? 6 : 4}/${from.address}`).bytes.subarray(1)
  // The cookie and the transaction's id are echoed, and also mask the address.
  const mask = request.subarray(4, HEADER_BYTES)
  const response = Buffer.alloc(HEADER_BYTES + 8 + ip.length)
  response.writeUInt16BE(BINDING_SUCCESS, 0)
  response.writeUInt16BE(8 + ip.length, 2)
  response.set(mask, 4)
  response.writeUInt16BE(XOR_MAPPED_ADDRESS, 20)
  response.writeUInt16BE(4 + ip.length, 22)
  response.writeUInt16BE(six ? 2 : 1, 24)
  response.writeUInt16BE(from.port ^ mask.readUInt16BE(0), 26)
  response.set(
    ip.map((byte, index) => byte ^ mask[index]!),
    28,
  )
  return response
}

/**
 * Answers STUN only for the IP addresses of members that this node relays for. A request with a forged sender therefore
 * cannot make it send packets to anyone else.
 */
export class StunServer {
  private readonly clients = new QuickLRU<string, { second: number; answers: number }>({
    maxSize: MAX_STUN_CLIENTS,
    maxAge: MINUTE_MS,
  })
  private readonly sockets: Socket[] = []

  /** Resolves to whether the port could be bound on at least one of the addresses. */
  async listen(ips: string[], port: number): Promise<boolean> {
    const results = await Promise.allSettled(
      ips.map(async (address) => {
        const socket = createSocket(address.includes(':') ? { type: 'udp6', ipv6Only: true } : { type: 'udp4' })
        this.sockets.push(socket)
        // A datagram that cannot be sent is a datagram lost, and its client asks again.
        socket.on('error', () => undefined).on('message', (request, from) => this.answer(socket, request, from))
        await once(socket.bind({ address, port }), 'listening')
      }),
    )
    return results.some(({ status }) => status === 'fulfilled')
  }

  allow(ip: string): void {
    this.clients.set(ip, this.clients.get(ip) ?? { second: 0, answers: 0 })
  }

  close(): void {
    for (const socket of this.sockets.splice(0)) socket.close()
  }

  private answer(socket: Socket, request: Buffer, from: RemoteInfo): void {
    const client = this.clients.get(from.address)
    if (client === undefined || from.port === 0) return
    const second = Math.floor(performance.now() / SECOND_MS)
    if (client.second !== second) Object.assign(client, { second, answers: 0 })
    const response = client.answers++ < STUN_ANSWERS_PER_SECOND ? bindingResponse(request, from) : undefined
    if (response !== undefined) socket.send(response, from.port, from.address)
  }
}
