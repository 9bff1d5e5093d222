import { Socket } from 'node:net'
import { Duplex } from 'node:stream'
import { connect, createServer, type ConnectionOptions, type TlsOptions, type TLSSocket } from 'node:tls'
import { yamux } from '@chainsafe/libp2p-yamux'
import {
  serviceCapabilities,
  type ConnectionEncrypter,
  type Ed25519PrivateKey,
  type MessageStream,
  type PrivateKey,
  type SecureConnectionOptions,
  type SecuredConnection,
} from '@libp2p/interface'
import { raceSignal } from 'race-signal'
import { KiB, MiB } from '../../limits.ts'
import { holdWindowUpdates } from '../frugal-writes.ts'
import { certificateOf, ownerOf } from './certificate.ts'
import { SecuredStream } from './secured-stream.ts'

/** Both ends start with it, so a transfer need not wait for its window to grow. It fills 300 Mbit/s at 100 ms. */
const WINDOW_BYTES = 4 * MiB
/** What may wait for the socket before the muxer holds its streams back. */
const QUEUE_BYTES = 256 * KiB

/**
 * Mutual TLS 1.3 with the peers' own keys, run by Node on the TCP socket itself. libp2p's noise and TLS pass every byte
 * through JavaScript buffers on both sides of the cipher. Peers that lack this protocol get noise.
 */
export function socketTls(): (components: { privateKey: PrivateKey }) => ConnectionEncrypter {
  return ({ privateKey }) => new SocketTls(privateKey as Ed25519PrivateKey)
}

class SocketTls implements ConnectionEncrypter {
  readonly protocol = '/ringstore/tls/1'
  readonly [Symbol.toStringTag] = 'ringstore-tls'
  readonly [serviceCapabilities] = ['@libp2p/connection-encryption']
  private readonly muxer = yamux({ streamOptions: { initialStreamWindowSize: WINDOW_BYTES } })()
  private readonly settings: TlsOptions

  constructor(key: Ed25519PrivateKey) {
    // No authority vouches for a certificate. Its key is the peer's name, which is checked after the handshake.
    const trust = { ca: [], requestCert: true, rejectUnauthorized: false }
    this.settings = { ...certificateOf(key), ...trust, minVersion: 'TLSv1.3', highWaterMark: QUEUE_BYTES }
  }

  secureOutbound(plain: MessageStream, options?: SecureConnectionOptions): Promise<SecuredConnection> {
    return this.secure(plain, options, (resolve, reject) => {
      const socket = connect({ ...(this.settings as ConnectionOptions), socket: socketOf(plain) })
      socket.once('secureConnect', () => resolve(socket)).on('error', reject)
    })
  }

  secureInbound(plain: MessageStream, options?: SecureConnectionOptions): Promise<SecuredConnection> {
    return this.secure(plain, options, (resolve, reject) => {
      // With a server of its own, a connection can resume no earlier session, and has to show its key.
      createServer(this.settings, resolve).on('tlsClientError', reject).emit('connection', socketOf(plain))
    })
  }

  private async secure(
    plain: MessageStream,
    { remotePeer: expected, signal }: SecureConnectionOptions = {},
    shakeHands: (resolve: (socket: TLSSocket) => void, reject: (error: Error) => void) => void,
  ): Promise<SecuredConnection> {
    try {
      const handshake = new Promise<TLSSocket>((resolve, reject) => {
        plain.addEventListener('close', () => reject(new Error('The connection closed during the handshake')))
        shakeHands(resolve, reject)
      })
      const socket = await raceSignal(handshake, signal)
      const connection = new SecuredStream(socket, plain)
      const remotePeer = ownerOf(socket.getPeerX509Certificate())
      if (expected?.equals(remotePeer) === false) throw new Error(`another peer, ${remotePeer.toString()}, answered`)
      holdWindowUpdates(connection, WINDOW_BYTES)
      return { connection, remotePeer, streamMuxer: this.muxer }
    } catch (error) {
      plain.abort(error as Error)
      throw error
    }
  }
}

/** The TCP socket under a connection. A WebSocket or a relayed connection has none, and gets a stand-in. */
function socketOf(plain: MessageStream): Duplex {
  if ('socket' in plain && plain.socket instanceof Socket) return plain.socket
  const duplex = new Duplex({
    read() {},
    write(chunk: Buffer, _encoding, done) {
      let full: boolean
      try {
        full = !plain.send(chunk)
      } catch (error) {
        // A circuit can seem open when the stream under it is not.
        return done(error as Error)
      }
      if (full) plain.onDrain().then(() => done(), done)
      else done()
    },
    destroy(error, done) {
      plain.abort(error ?? new Error('The connection closed'))
      done(null)
    },
  })
  plain.addEventListener('message', ({ data }) => duplex.push(data.subarray()))
  plain.addEventListener('close', () => duplex.destroy())
  return duplex
}
