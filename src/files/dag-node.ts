import * as dagPb from '@ipld/dag-pb'
import { UnixFS } from 'ipfs-unixfs'
import { CID } from 'multiformats/cid'
import * as raw from 'multiformats/codecs/raw'
import { reader } from 'protons-runtime'
import { unshared } from '../bytes.ts'
import { InvalidInputError, messageOf } from '../errors.ts'
import type { Stat } from './api.ts'
import { faultInTarget } from './path.ts'

export interface Link {
  cid: CID
  name: string
  /** What the parent says that all blocks under the link add up to, or 0 if it does not say. */
  claimedBytes: number
}

interface Linked {
  cid: CID
  /** Decoded one at a time, since a decoded link takes ten times the memory that it does in the block. */
  links(): Iterable<Link>
}

export interface FileNode extends Linked {
  type: 'file'
  /** The content that comes before that of the links. */
  data: Uint8Array<ArrayBuffer>
  /** The size of the content under each link. */
  linkSizes: number[]
  sizeBytes: number
}

export type FolderNode = Linked & ({ type: 'folder' } | { type: 'shard'; fanout: number })

/** One block of a UnixFS tree. */
export type DagNode = FileNode | FolderNode | (Linked & { type: 'symlink'; target: string })

// The default decoder, which @ipld/dag-pb uses for names, drops a leading U+FEFF and hides invalid bytes.
const exactText = new TextDecoder('utf-8', { fatal: true, ignoreBOM: true })

export function malformed(cid: CID, fault: string): InvalidInputError {
  return new InvalidInputError(`${cid.toString()} is not a well-formed file or folder: ${fault}.`)
}

export function isRaw(cid: CID): boolean {
  return cid.code === raw.code
}

export function decodeNode(cid: CID, block: Uint8Array<ArrayBuffer>): DagNode {
  if (isRaw(cid)) return { type: 'file', cid, data: block, linkSizes: [], sizeBytes: block.length, links: () => [] }
  if (cid.code !== dagPb.code) throw malformed(cid, `its codec is 0x${cid.code.toString(16)}, not raw or dag-pb`)
  try {
    return decodeUnixFs(cid, block)
  } catch (error) {
    throw malformed(cid, messageOf(error))
  }
}

export function statOf(node: DagNode): Stat {
  if (node.type === 'file') return { type: 'file', cid: node.cid, sizeBytes: node.sizeBytes }
  if (node.type === 'symlink') return { type: 'symlink', cid: node.cid, target: node.target }
  return { type: 'folder', cid: node.cid }
}

function decodeUnixFs(cid: CID, block: Uint8Array): DagNode {
  const { Data, Links } = dagPb.decode(block)
  if (Data === undefined) throw new Error('it has no UnixFS header')
  const header = UnixFS.unmarshal(Data)
  const data = unshared(header.data ?? new Uint8Array())
  const links = (): Iterable<Link> => linksIn(cid, block)

  switch (header.type) {
    case 'file':
    case 'raw': {
      const linkSizes = header.blockSizes.map(Number)
      if (linkSizes.length !== Links.length)
        throw new Error(`it has ${Links.length} parts but ${linkSizes.length} sizes`)
      const sizeBytes = Number(header.fileSize())
      if (!Number.isSafeInteger(sizeBytes)) throw new Error('its size is impossibly large')
      return { type: 'file', cid, data, linkSizes, sizeBytes, links }
    }
    case 'directory':
      return { type: 'folder', cid, links }
    case 'hamt-sharded-directory': {
      const fanout = Number(header.fanout)
      if (!(fanout >= 8 && fanout <= 1024 && Number.isInteger(Math.log2(fanout)))) {
        throw new Error('its fanout is not a power of two from 8 to 1024')
      }
      return { type: 'shard', cid, fanout, links }
    }
    case 'symlink': {
      const target = textOf(data)
      const fault = target === undefined ? 'is not valid UTF-8' : faultInTarget(target)
      if (target === undefined || fault !== undefined) throw new Error(`the link's target ${fault}`)
      return { type: 'symlink', cid, target, links: () => [] }
    }
    default:
      throw new Error(`its UnixFS type, ${header.type}, is not supported`)
  }
}

const NODE_LINKS_FIELD = 2
const LINK_FIELDS = { hash: 1, name: 2 }

/** The links of a block that `dagPb.decode` has accepted. */
function* linksIn(cid: CID, block: Uint8Array): Generator<Link> {
  const fields = reader(block)
  while (fields.pos < fields.len) {
    const field = fields.uint32() >>> 3
    const value = fields.bytes()
    if (field === NODE_LINKS_FIELD) yield decodeLink(cid, value)
  }
}

function decodeLink(parent: CID, bytes: Uint8Array): Link {
  const fields = reader(bytes)
  let hash: Uint8Array = new Uint8Array()
  let name: string | undefined = ''
  let claimedBytes = 0
  while (fields.pos < fields.len) {
    const field = fields.uint32() >>> 3
    if (field === LINK_FIELDS.hash) hash = fields.bytes()
    else if (field === LINK_FIELDS.name) name = textOf(fields.bytes())
    else claimedBytes = Number(fields.uint64())
  }
  if (name === undefined) throw malformed(parent, 'a name in it is not valid UTF-8')
  return { cid: CID.decode(hash), name, claimedBytes }
}

function textOf(bytes: Uint8Array): string | undefined {
  try {
    return exactText.decode(bytes)
  } catch {
    return undefined
  }
}
