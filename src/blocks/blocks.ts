import type { CID } from 'multiformats/cid'
import type { SpaceKeys } from '../access/space-keys.ts'
import { unshared } from '../bytes.ts'
import type { DHash, Gate } from '../dhash/dhash.ts'
import { idOf, keyOf } from '../dhash/entry.ts'
import { NotFoundError } from '../errors.ts'
import { sha256, toHex } from '../ring/hash.ts'
import type { BlockCache, Key } from '../storage/engine.ts'
import type { Blocks } from './api.ts'
import { fromPrivate, isInline, parseCid, refusePrivate, ringIdOf, toPrivate } from './cid.ts'
import { BLOCK } from './kind.ts'
import { blockBytes } from './write.ts'

export interface BlocksHost extends Gate {
  cache: () => BlockCache | undefined
}

/** Every call of `blocks` but `put`, which needs a pin, and so begins in pins/block-puts.ts. */
export function createBlockReads(host: BlocksHost): Omit<Blocks, 'put'> {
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
    get: async (cid, { signal } = {}) =>
      reading(
        refusePrivate(parseCid(cid)),
        signal,
        (bytes) => new Uint8Array(bytes),
        async (dhash, key, options) => {
          const cache = host.cache()
          const cached = cache && (await cache.get(key))
          if (cached !== undefined && toHex(sha256(cached)) === idOf(key)) return unshared(cached)
          const entry = await dhash.get(key, options)
          if (entry === undefined) throw new NotFoundError(`The ring has no ${options.what}.`)
          cache?.put(key, entry.body)
          return unshared(new Uint8Array(entry.body.buffer, entry.body.byteOffset, entry.body.length))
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
export function encrypted(blocks: Blocks, keys: SpaceKeys): Blocks {
  const cipher = keys.cipher!
  return {
    ...blocks,
    async put(bytes, options) {
      // A copy, so that the caller may reuse its buffer at once.
      const plain = new Uint8Array(blockBytes(bytes))
      await keys.prepareToWrite()
      return toPrivate(await blocks.put(cipher.sealBlock(plain), options))
    },
    async get(cid, options) {
      const sealed = await blocks.get(fromPrivate(parseCid(cid)), options)
      await keys.prepareToOpen([sealed])
      return unshared(cipher.openBlock(sealed))
    },
  }
}
