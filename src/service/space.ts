import { randomBytes } from '@libp2p/crypto'
import type { Cipher } from '../access/cipher.ts'
import type { SpaceKeys } from '../access/space-keys.ts'
import { createBlocks, encrypted } from '../blocks/blocks.ts'
import type { MetaStore } from '../chord/own-record.ts'
import type { Gate } from '../dhash/dhash.ts'
import { createFiles } from '../files/index.ts'
import { withPins } from '../files/pinned.ts'
import { MAX_BLOCK_BYTES, MAX_BODY_BYTES } from '../limits.ts'
import { PinKeeper } from '../pins/keeper.ts'
import { Author } from '../records/author.ts'
import { createRecords } from '../records/records.ts'
import { RecordStore, type WithStore } from '../records/store.ts'
import type { SpaceContents } from './api.ts'

/** What a space needs of its node. */
export interface SpaceHost extends Gate {
  peerId: string
  meta: () => MetaStore
  ringId: () => Uint8Array
}

/** Wires one space together. `keysOf` is called only while the node serves, as the shared space's come with joining. */
export function createContents(host: SpaceHost, keysOf: () => Promise<SpaceKeys>, cipher?: Cipher): SpaceContents {
  let author: Author | undefined
  const withStore: WithStore = (signal, call) =>
    host.serve(signal, async (dhash) => {
      const keys = await keysOf()
      if (author?.keys !== keys) author = new Author(keys, randomBytes)
      return call(new RecordStore(dhash, author))
    })

  const keeper = new PinKeeper(withStore, host.meta, host.peerId)
  const stored = createBlocks({
    serve: (signal, call) => host.serve(signal, call),
    pinFor: (options) => keeper.pinFor(options),
    maxBytes: cipher === undefined ? MAX_BLOCK_BYTES : MAX_BODY_BYTES,
  })
  const blocks = cipher === undefined ? stored : encrypted(stored, cipher)
  // A file's links have to name ciphertexts, so it seals each block itself before it goes on to the parent.
  const files = createFiles(
    { ...blocks, put: (bytes, options) => stored.put(bytes, options) },
    (block) => cipher?.sealBlock(block) ?? block,
  )
  return { records: createRecords(withStore), blocks, files: withPins(files, keeper), pins: keeper.pins }
}
