import * as dagPb from '@ipld/dag-pb'
import { murmur364 } from '@multiformats/murmur3'
import { UnixFS, type UnixFSOptions } from 'ipfs-unixfs'
import { CID } from 'multiformats/cid'
import { compare } from 'uint8arrays/compare'
import { InvalidInputError } from '../errors.ts'
import type { BlockWriter } from './block-writer.ts'
import { quote } from './path.ts'

/** A stored file, link or folder. Its size is that of all its blocks. */
export interface Child {
  cid: CID
  size: bigint
}

// The unixfs-v1-2025 profile fixes these. With a fanout of 256, each level of shards takes one byte of a name's hash.
const MAX_FLAT_FOLDER_BYTES = 256 * 1024
const FANOUT = 256
const HASH_BYTES = 8

const CID_BYTES = 36
const MIN_LINK_BYTES = 45
const encoder = new TextEncoder()

/**
 * Collects one folder's entries and stores it, as the IPFS importer would. The importer is not used because it leaves
 * subfolders out of the size at which it shards, which gives other CIDs than Kubo's, joins a name that ends in a
 * backslash to the next, and takes 2 KiB for each entry while it blocks the event loop.
 */
export class FolderBuilder {
  readonly name: string
  /**
   * A folder may have a million entries, and an object for each would take ten times the memory. So each name maps to
   * one string with a byte in each character: the name's hash, then the CID, then the size in decimal digits.
   */
  private readonly entries = new Map<string, string>()

  constructor(name: string) {
    this.name = name
  }

  get size(): number {
    return this.entries.size
  }

  has(name: string): boolean {
    return this.entries.has(name)
  }

  async add(name: string, { cid, size }: Child): Promise<void> {
    const hash = await murmur364.encode(encoder.encode(name))
    this.entries.set(name, String.fromCharCode(...hash, ...cid.bytes, ...encoder.encode(String(size))))
  }

  async store(writer: BlockWriter): Promise<Child> {
    const names = [...this.entries.keys()]
    if (names.length * MIN_LINK_BYTES <= MAX_FLAT_FOLDER_BYTES) {
      const links = inByteOrder(names).map((name) => this.linkTo(name))
      const block = encode({ type: 'directory' }, links)
      if (block.length <= MAX_FLAT_FOLDER_BYTES) return put(writer, block, links)
    }
    return this.storeShard(writer, names, 0)
  }

  private async storeShard(writer: BlockWriter, names: string[], level: number): Promise<Child> {
    if (level === HASH_BYTES) {
      throw new InvalidInputError(
        `The names ${names.slice(0, 2).map(quote).join(' and ')} have the same hash, so a folder this large cannot hold both.`,
      )
    }
    const slots = Map.groupBy(names, (name) => this.packed(name).charCodeAt(level))
    const links: dagPb.PBLink[] = []
    const occupied = new Uint8Array(FANOUT / 8)
    for (const [index, inSlot] of [...slots].sort(([a], [b]) => a - b)) {
      const prefix = index.toString(16).toUpperCase().padStart(2, '0')
      const [name = ''] = inSlot
      if (inSlot.length === 1) {
        links.push({ ...this.linkTo(name), Name: prefix + name })
      } else {
        const { cid, size } = await this.storeShard(writer, inSlot, level + 1)
        links.push({ Name: prefix, Hash: cid, Tsize: Number(size) })
      }
      const byte = occupied.length - 1 - (index >> 3)
      occupied[byte] = (occupied[byte] ?? 0) | (1 << (index & 7))
    }
    // The bit field is a big-endian number without leading zeros.
    const data = occupied.subarray(occupied.findIndex((byte) => byte !== 0))
    const hashType = BigInt(murmur364.code)
    return put(writer, encode({ type: 'hamt-sharded-directory', data, fanout: BigInt(FANOUT), hashType }, links), links)
  }

  private packed(name: string): string {
    return this.entries.get(name) ?? ''
  }

  private linkTo(name: string): dagPb.PBLink {
    const packed = this.packed(name)
    const cidBytes = new Uint8Array(CID_BYTES).map((_, index) => packed.charCodeAt(HASH_BYTES + index))
    return { Name: name, Hash: CID.decode(cidBytes), Tsize: Number(packed.slice(HASH_BYTES + CID_BYTES)) }
  }
}

function inByteOrder(names: string[]): string[] {
  return names
    .map((name) => ({ name, bytes: encoder.encode(name) }))
    .sort((a, b) => compare(a.bytes, b.bytes))
    .map(({ name }) => name)
}

function encode(header: UnixFSOptions, links: dagPb.PBLink[]): Uint8Array {
  return dagPb.encode({ Data: new UnixFS(header).marshal(), Links: links })
}

async function put(writer: BlockWriter, block: Uint8Array, links: dagPb.PBLink[]): Promise<Child> {
  const cid = await writer.store(dagPb.code, block)
  return { cid, size: links.reduce((total, link) => total + BigInt(link.Tsize ?? 0), BigInt(block.length)) }
}
