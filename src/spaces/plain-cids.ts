// Helia names a block by the hash of its bytes, and a private space by the hash of its ciphertext. Neither can be
// worked out from the other, so a table in the space leads from the first to the second. Each ciphertext has a row of
// its own: a block that is put again under a newer key may be under another pin, which can end before the first.

import type { Blocks } from '../blocks/api.ts'
import { isInline, parseCid, ringIdOf } from '../blocks/cid.ts'
import { blockBytes } from '../blocks/write.ts'
import { InvalidInputError, NotFoundError } from '../errors.ts'
import { sha256, toHex } from '../ring/hash.ts'
import type { Table, Tables } from '../tables/api.ts'

const INDEX = '(blockstore)'

/** A private space's blocks, read by the CIDs of their plaintexts. */
export function byPlainCids(blocks: Blocks, tables: Tables): Pick<Blocks, 'put' | 'get'> {
  const index = (): Promise<Table<string>> => tables.open(INDEX, { codec: 'text' })
  return {
    async put(bytes, { onPin, ...options } = {}) {
      const key = toHex(sha256(blockBytes(bytes)))
      let pin = ''
      const sealed = await blocks.put(bytes, { ...options, onPin: (id) => (pin = id) })
      await (await index()).put(`${key} ${sealed.toString()}`, '', { signal: options.signal })
      // The caller takes this as the sign that the block can be read.
      onPin?.(pin)
      return sealed
    },

    async get(given, options) {
      const cid = parseCid(given)
      if (isInline(cid)) return new Uint8Array(cid.multihash.digest)
      const key = ringIdOf(cid)
      let failure: Error = new NotFoundError(`This space has no block ${cid.toString()}.`)
      const prefix = `${key} `
      for await (const row of (await index()).range({ prefix, signal: options?.signal })) {
        try {
          const bytes = await blocks.get(row.key.slice(prefix.length), options)
          if (toHex(sha256(bytes)) === key) return bytes
          failure = new InvalidInputError(
            `The table "${INDEX}" has another block in place of ${cid.toString()}. Put it again.`,
          )
        } catch (error) {
          if (!(error instanceof NotFoundError)) throw error
          failure = new NotFoundError(`The ring no longer has the block ${cid.toString()}.`)
        }
      }
      throw failure
    },
  }
}
