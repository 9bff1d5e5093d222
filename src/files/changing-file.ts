// The layout of a volume's files. It is UnixFS, like that of `add`, but content chooses where both the leaves and the
// index blocks end. So a new version has the blocks of the old one, except around what has changed.

import type { CID } from 'multiformats/cid'
import * as raw from 'multiformats/codecs/raw'
import { epochNamedBy, SpaceCipher } from '../access/space-cipher.ts'
import type { SpaceKeys } from '../access/space-keys.ts'
import { sha256 } from '../ring/hash.ts'
import type { FileContent } from './api.ts'
import type { BlockWriter } from './block-writer.ts'
import { bytesOf, piecesOf } from './content.ts'
import { cutByContent, gearOf, type Gear } from './cutter.ts'
import type { DagReader } from './dag-reader.ts'
import { storeIndex, type IndexedPart } from './file-index.ts'
import { CUT_BYTES, INDEX_LINKS, MAX_EARLIER_EPOCHS } from './limits.ts'
import { nameOfBlock, visitEarlier } from './versions.ts'

export interface ChangingFile {
  content: FileContent
  keys: SpaceKeys
  /** Finds the version that this one replaces. It is asked only if the space has had more than one key. */
  findEarlier: () => Promise<{ file: CID; dag: DagReader } | undefined>
  /** Hears the length of each piece that is taken from the content. */
  onTaken: (bytes: number) => void
}

const gears = new WeakMap<SpaceKeys, Gear>()

export async function storeChangingFile(writer: BlockWriter, file: ChangingFile): Promise<IndexedPart> {
  const { cipher } = file.keys
  const index = new IndexBuilder(writer, cipher?.firstEpoch)
  let earlier: EarlierSeals | undefined
  let takenBytes = 0

  async function* pieces(): AsyncGenerator<Uint8Array> {
    for await (const piece of piecesOf(file.content)) {
      const bytes = bytesOf(piece)
      // The cutter copies each piece, and content that is given whole may be very large.
      for (let start = 0; start < bytes.length; start += CUT_BYTES.most) {
        writer.signal.throwIfAborted()
        const slice = bytes.subarray(start, start + CUT_BYTES.most)
        takenBytes += slice.length
        file.onTaken(slice.length)
        yield slice
      }
      writer.signal.throwIfAborted()
    }
  }

  for await (const chunk of cutByContent(pieces(), gearFor(file.keys))) {
    let epoch: string | undefined
    const cid = await writer.store(raw.code, chunk, async (usual) => {
      // Sealing makes a copy. With no cipher one has to be made here, as the cutter will use its buffer again.
      if (cipher === undefined) return usual(new Uint8Array(chunk))
      let block = await usual(chunk)
      if (epochNamedBy(block) !== cipher.firstEpoch && takenBytes > CUT_BYTES.most) {
        earlier ??= await EarlierSeals.of(cipher, epochNamedBy(block), await file.findEarlier())
        block = earlier.blockFor(chunk) ?? block
      }
      epoch = epochNamedBy(block)
      return block
    })
    await index.add({ cid, size: BigInt(chunk.length), epoch })
  }
  return index.finish()
}

/** The first epoch's key chooses the cuts for good. Otherwise no block would be left as it is after a new epoch. */
function gearFor(keys: SpaceKeys): Gear {
  if (!gears.has(keys)) gears.set(keys, gearOf(keys.cipher?.keyOf(keys.cipher.firstEpoch) ?? keys.publicKey))
  return gears.get(keys)!
}

/**
 * A new epoch gives each chunk another ciphertext, so the next edit would send the whole file again. A chunk that the
 * replaced version has under an older key therefore keeps its block: whoever has that key could read it already. The
 * index names its leaves' epochs, and the chunk is sealed under those to see whether one gives the very same block.
 */
class EarlierSeals {
  private readonly blocks = new Set<string>()
  private readonly sizes = new Set<number>()
  /** The one that matched last comes first, as the next chunk is likely to be of the same epoch. */
  private ciphers: SpaceCipher[] = []

  static async of(
    cipher: SpaceCipher,
    present: string,
    version: Awaited<ReturnType<ChangingFile['findEarlier']>>,
  ): Promise<EarlierSeals> {
    const seals = new EarlierSeals()
    if (version === undefined) return seals
    const epochsByIndex = new Map<CID, string>()
    await visitEarlier(version.dag, version.file, ({ cid, parent, sizeBytes, name }) => {
      epochsByIndex.set(parent, name || cipher.firstEpoch)
      seals.blocks.add(nameOfBlock(cid.multihash.digest))
      seals.sizes.add(sizeBytes)
    })
    const epochs = new Set([...epochsByIndex.values()].flatMap((names) => names.split(' ')))
    const keys = [...epochs].flatMap((epoch) => (epoch === present ? [] : (cipher.keyOf(epoch) ?? [])))
    seals.ciphers = keys.slice(0, MAX_EARLIER_EPOCHS).map((key) => new SpaceCipher(key, false))
    return seals
  }

  blockFor(chunk: Uint8Array): Uint8Array | undefined {
    for (const cipher of this.sizes.has(chunk.length) ? this.ciphers : []) {
      const block = cipher.sealBlock(chunk)
      if (!this.blocks.has(nameOfBlock(sha256(block)))) continue
      this.ciphers = [cipher, ...this.ciphers.filter((other) => other !== cipher)]
      return block
    }
    return undefined
  }
}

/** Only a leaf of a private space has an epoch. */
type Part = IndexedPart & { epoch?: string | undefined }

/** Links a file's leaves into a tree. A link's own hash says whether it ends its index block, wherever it stands. */
class IndexBuilder {
  /** For each height, the links of the index block that is being filled. */
  private readonly levels: Part[][] = []

  constructor(
    private readonly writer: BlockWriter,
    private readonly firstEpoch: string | undefined,
  ) {}

  async add(part: Part, height = 0): Promise<void> {
    const count = (this.levels[height] ??= []).push(part)
    const mayEnd = part.cid.multihash.digest[0]! % INDEX_LINKS.oneIn === 0
    if (count >= (mayEnd ? INDEX_LINKS.least : INDEX_LINKS.most)) await this.close(height)
  }

  /** A file of one chunk is just a raw block. */
  async finish(): Promise<IndexedPart> {
    for (let height = 0; ; height++) {
      const parts = this.levels[height]!
      if (height === this.levels.length - 1 && parts.length === 1) return parts[0]!
      if (parts.length > 0) await this.close(height)
    }
  }

  private async close(height: number): Promise<void> {
    const parts = this.levels[height]!.splice(0)
    const epochs = [...new Set(parts.flatMap(({ epoch }) => epoch ?? []))].sort().join(' ')
    // Links have to be in the order of their names, so only the last can have one.
    if (epochs !== this.firstEpoch) parts.at(-1)!.name = epochs
    await this.add(await storeIndex(this.writer, parts), height + 1)
  }
}
