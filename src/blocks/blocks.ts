import type { CID } from 'multiformats/cid'
import * as raw from 'multiformats/codecs/raw'
import { fromString } from 'uint8arrays/from-string'
import type { Cipher } from '../access/cipher.ts'
import type { DHash, Gate } from '../dhash/dhash.ts'
import { checkBodySize, idOf, keyOf } from '../dhash/entry.ts'
import type { Owner } from '../dhash/client/write.ts'
import { InvalidInputError, NotFoundError } from '../errors.ts'
import { fromHex, sha256, toHex } from '../ring/hash.ts'
import type { BlockCache, Key } from '../storage/engine.ts'
import type { BlockPutOptions, Blocks } from './api.ts'
import { cidOf, fromPrivate, isInline, parseCid, refusePrivate, ringIdOf, toPrivate } from './cid.ts'
import { BLOCK } from './kind.ts'

export interface BlocksHost extends Gate {
  /** Runs a write under a pin that is fit to store blocks under: the one given, or this node's standing pin. */
  underPin<T>(options: BlockPutOptions, write: (pin: string) => Promise<T>): Promise<T>
  /** It is known by the time that `underPin` runs a write. */
  owner(): Owner | undefined
  cache(): BlockCache | undefined
  maxBytes: number
}

export function createBlocks(host: BlocksHost): Blocks {
  /** Runs a read, unless the CID carries its own bytes. */
  async function reading<T>(
    input: CID | string,
    signal: AbortSignal | undefined,
    inline: (bytes: Uint8Array) => T,
    call: (dhash: DHash, key: Key, options: { what: string; signal?: AbortSignal }) => Promise<T>,
  ): Promise<T> {
    const cid = parseCid(input)
    if (isInline(cid)) return inline(cid.multihash.digest)
    const key = keyOf(ringIdOf(cid), BLOCK)
    return host.serve(signal, (dhash) => call(dhash, key, { what: `block ${cid.toString()}`, signal }))
  }

  return {
    async put(bytes, options = {}) {
      const { codec = raw.code, onReceipt, signal } = options
      if (!Number.isSafeInteger(codec) || codec < 0)
        throw new InvalidInputError('A codec is a multicodec code, such as 0x55.')
      // A copy, since the last holders are sent theirs after the call has resolved and the caller may reuse its buffer.
      const given = blockBytes(bytes, host.maxBytes)
      const body =
        options.handedOver === true && given.length === given.buffer.byteLength ? given : new Uint8Array(given)
      const id = toHex(sha256(body))
      const { pin, receipt } = await host.underPin(options, (under) =>
        host.serve(signal, async (dhash) => {
          const [entry, owned] = [
            { state: fromHex(under), body },
            { ...options, owner: host.owner() },
          ]
          return { pin: under, receipt: await dhash.put(keyOf(id, BLOCK), entry, owned) }
        }),
      )
      options.onPin?.(pin)
      onReceipt?.(receipt)
      return cidOf(codec, id)
    },

    get: async (cid, { signal } = {}) =>
      reading(
        refusePrivate(parseCid(cid)),
        signal,
        (bytes) => bytes.slice(),
        async (dhash, key, options) => {
          const cache = host.cache()
          const cached = cache && (await cache.get(key))
          if (cached !== undefined && toHex(sha256(cached)) === idOf(key)) return cached
          const entry = await dhash.get(key, options)
          if (entry === undefined) throw new NotFoundError(`The ring has no ${options.what}.`)
          cache?.put(key, entry.body)
          return new Uint8Array(entry.body.buffer, entry.body.byteOffset, entry.body.length)
        },
      ),

    has: (cid, { signal } = {}) =>
      reading(
        cid,
        signal,
        () => true,
        (dhash, key, options) => dhash.has(key, options),
      ),

    copies: (cid, { signal } = {}) =>
      reading(
        cid,
        signal,
        () => Infinity,
        (dhash, key, options) => dhash.copies(key, options),
      ),
  }
}

/** The same blocks, encrypted. A block's CID is that of its ciphertext. */
export function encrypted(blocks: Blocks, cipher: Cipher): Blocks {
  return {
    ...blocks,
    put: async (bytes, options) => toPrivate(await blocks.put(cipher.sealBlock(blockBytes(bytes)), options)),
    get: async (cid, options) => cipher.openBlock(await blocks.get(fromPrivate(parseCid(cid)), options)),
  }
}

function blockBytes(value: Uint8Array | string, limit?: number): Uint8Array {
  if (typeof value !== 'string' && !(value instanceof Uint8Array)) {
    throw new InvalidInputError('A block must be a Uint8Array or a string.')
  }
  const bytes = typeof value === 'string' ? fromString(value) : value
  checkBodySize(bytes, limit)
  return bytes
}
