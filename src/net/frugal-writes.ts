import type { ConnectionEncrypter, MessageStream, SecuredConnection } from '@libp2p/interface'
import { Uint8ArrayList } from 'uint8arraylist'

const YAMUX_HEADER_BYTES = 12
const STOCK_WINDOW_BYTES = 256 * 1024
const MAX_HELD_UPDATES = 32

/**
 * Wraps the encrypter under yamux so that a small call takes two system calls rather than eight. The bytes on the wire
 * are ordinary noise and yamux. It is for a libp2p node of our own, and never for a host application's.
 */
export function withFrugalWrites<Components, Extension>(
  create: (components: Components) => ConnectionEncrypter<Extension>,
): (components: Components) => ConnectionEncrypter<Extension> {
  return (components) => {
    const encrypter = create(components)
    for (const side of ['secureInbound', 'secureOutbound'] as const) {
      const secure = encrypter[side].bind(encrypter)
      encrypter[side] = async (plain, options): Promise<SecuredConnection<Extension>> => {
        const secured = await secure(plain, options)
        flattenWrites(plain)
        holdWindowUpdates(secured.connection, STOCK_WINDOW_BYTES)
        return secured
      }
    }
    return encrypter
  }
}

/** The transport writes each piece of a list by itself, and noise gives it a length, a header and a tag apart. */
function flattenWrites(stream: MessageStream): void {
  const send = stream.send.bind(stream)
  stream.send = (data) => send(data.subarray())
}

/**
 * yamux answers every frame with a window update. Up to an eighth of the window can wait for the next write that has to
 * be made, and a sender never runs out for want of it.
 */
export function holdWindowUpdates(stream: MessageStream, windowBytes: number): void {
  const send = stream.send.bind(stream)
  let held: Uint8Array[] = []
  let creditBytes = 0
  stream.send = (data) => {
    const credit = creditIn(data)
    if (credit !== undefined && creditBytes + credit < windowBytes / 8 && held.length < MAX_HELD_UPDATES) {
      held.push(data.subarray())
      creditBytes += credit
      return !stream.writableNeedsDrain
    }
    const joined = held.length === 0 ? data : new Uint8ArrayList(...held, data)
    held = []
    creditBytes = 0
    return send(joined)
  }
}

/** The credit that a yamux frame gives, if it is a window update with no flags. */
function creditIn(data: Uint8Array | Uint8ArrayList): number | undefined {
  if (data.byteLength !== YAMUX_HEADER_BYTES) return undefined
  const header = data.subarray()
  const view = new DataView(header.buffer, header.byteOffset)
  return view.getUint32(0) === 0x00_01_00_00 ? view.getUint32(8) : undefined
}
