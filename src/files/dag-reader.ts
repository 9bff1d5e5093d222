import { setMaxListeners } from '@libp2p/interface'
import type { CID } from 'multiformats/cid'
import type { Blocks } from '../blocks/api.ts'
import { isInline } from '../blocks/cid.ts'
import { TooLargeError } from '../errors.ts'
import { MiB } from '../limits.ts'
import { readAhead } from '../time/read-ahead.ts'
import { decodeNode, type DagNode } from './dag-node.ts'
import { MAX_DAG_DEPTH, MAX_HELD_NODE_BYTES, NODE_WINDOW } from './limits.ts'

/** The block reads of one call. It keeps the budget that all levels of the tree share, and cancels what is left. */
export class DagReader {
  readonly signal: AbortSignal
  private readonly blocks: Pick<Blocks, 'get'>
  private readonly onBlock: ((cid: CID) => void) | undefined
  private readonly closed = new AbortController()
  private depth = 0
  private heldBlocks = 0
  private heldBytes = 0

  constructor(blocks: Pick<Blocks, 'get'>, signal: AbortSignal | undefined, onBlock?: (cid: CID) => void) {
    this.onBlock = onBlock
    this.blocks = blocks
    this.signal = signal === undefined ? this.closed.signal : AbortSignal.any([signal, this.closed.signal])
    setMaxListeners(Infinity, this.signal)
  }

  async block(cid: CID): Promise<Uint8Array<ArrayBuffer>> {
    this.signal.throwIfAborted()
    this.onBlock?.(cid)
    return isInline(cid) ? new Uint8Array(cid.multihash.digest) : this.blocks.get(cid, { signal: this.signal })
  }

  async node(cid: CID): Promise<DagNode> {
    return decodeNode(cid, await this.block(cid))
  }

  /**
   * Goes one level down: yields each link in order, with its node if `wanted` says so.
   * A node counts against the budget from its arrival until the caller asks for the next link.
   * If `onFailure` is given and returns, a link whose block cannot be fetched is yielded without a node.
   */
  async *descend<Child extends { cid: CID }>(
    links: Iterable<Child> | AsyncIterable<Child>,
    wanted: (link: Child) => boolean,
    onFailure?: (error: unknown) => void,
  ): AsyncGenerator<[Child, DagNode | undefined]> {
    if (++this.depth > MAX_DAG_DEPTH) {
      throw new TooLargeError(`The stored tree is more than ${MAX_DAG_DEPTH} blocks deep, which is the limit.`)
    }
    const fetched = readAhead(links, {
      admits: (link, queued) => queued < NODE_WINDOW.linksPerLevel && (this.hasRoom() || !wanted(link)),
      load: async (link) => ({ link, block: wanted(link) ? await this.hold(link.cid, onFailure) : undefined }),
    })
    for await (const { link, block } of fetched) {
      this.signal.throwIfAborted()
      yield [link, block && decodeNode(link.cid, block)]
      if (block !== undefined) {
        this.heldBlocks--
        this.heldBytes -= block.length
      }
    }
    this.depth--
  }

  close(): void {
    this.closed.abort()
  }

  private hasRoom(): boolean {
    return this.heldBlocks < NODE_WINDOW.blocks && this.heldBytes < NODE_WINDOW.bytes
  }

  private async hold(
    cid: CID,
    onFailure: ((error: unknown) => void) | undefined,
  ): Promise<Uint8Array<ArrayBuffer> | undefined> {
    this.heldBlocks++
    let block: Uint8Array<ArrayBuffer>
    try {
      block = await this.block(cid)
    } catch (error) {
      this.heldBlocks--
      if (onFailure === undefined) throw error
      onFailure(error)
      return undefined
    }
    this.heldBytes += block.length
    if (this.heldBytes > MAX_HELD_NODE_BYTES) {
      throw new TooLargeError(
        `The stored tree nests more than ${MAX_HELD_NODE_BYTES / MiB} MiB of folder and index blocks, which is the limit.`,
      )
    }
    return block
  }
}
