import type { Blockstore, InputPair } from 'interface-blockstore'
import type { CID } from 'multiformats/cid'
import QuickLRU from 'quick-lru'
import { Uint8ArrayList } from 'uint8arraylist'
import { checkBodySize } from '../dhash/entry.ts'
import { InvalidInputError } from '../errors.ts'
import { sha256, toHex } from '../ring/hash.ts'
import { readAhead } from '../time/read-ahead.ts'
import type { Blocks, CallOptions } from './api.ts'
import { BrokerReads } from './broker-reads.ts'
import { cidOf, isInline, ringIdOf } from './cid.ts'

/** How many puts `has` remembers, at least, in up to 50 MiB. Forgetting one only makes Helia put that block again. */
const REMEMBERED_BLOCKS = 100_000
/** How many blocks `putMany` has under way. */
const PUTS_AT_ONCE = 16

type Source<T> = Iterable<T> | AsyncIterable<T>
type Pair = { cid: CID; bytes: AsyncGenerator<Uint8Array<ArrayBuffer>> }

/** The ring as an `interface-blockstore`, and as a block broker, through which Helia reads what others have put. */
export interface RingBlockstore extends Blockstore {
  readonly broker: {
    name: string
    retrieve(cid: CID, options?: CallOptions): Promise<Uint8Array<ArrayBuffer>>
    announce(cid: CID): Promise<void>
  }
  get(cid: CID, options?: CallOptions): AsyncGenerator<Uint8Array<ArrayBuffer>>
  getMany(cids: Source<CID>, options?: CallOptions): AsyncGenerator<Pair>
  getAll(options?: CallOptions): AsyncGenerator<Pair>
}

/**
 * `get` reads the whole ring, but `has`, `getAll` and `delete` know only the blocks that were put through this
 * blockstore. Helia skips a put when `has` is true. If `has` answered for the whole ring, a block might stay under
 * someone else's pin alone, and be freed when that pin ends. `getAll` is limited too, because Helia's `gc` deletes what
 * it lists.
 */
export function createBlockstore(
  blocks: Pick<Blocks, 'put' | 'get'>,
  standingPin: (options: CallOptions) => Promise<string>,
): RingBlockstore {
  const own = new QuickLRU<string, { code: number; pin: string }>({ maxSize: REMEMBERED_BLOCKS })
  const reads = new BrokerReads()

  async function put(cid: CID, content: InputPair['bytes'], options: CallOptions = {}): Promise<CID> {
    const { signal } = options
    signal?.throwIfAborted()
    if (isInline(cid) || reads.endsWith(cid, content, options)) return cid
    const [id, bytes] = [ringIdOf(cid), await gather(content)]
    if (toHex(sha256(bytes)) !== id) throw new InvalidInputError(`These bytes are not those of ${cid.toString()}.`)
    await blocks.put(bytes, { signal, onPin: (pin) => void own.set(id, { code: cid.code, pin }) })
    return cid
  }

  async function* get(cid: CID, { signal }: CallOptions = {}): AsyncGenerator<Uint8Array<ArrayBuffer>> {
    yield await blocks.get(cid, { signal })
  }

  async function retrieve(cid: CID, options: CallOptions = {}): Promise<Uint8Array<ArrayBuffer>> {
    return reads.retrieving(cid, options, () => blocks.get(cid, { signal: options.signal }))
  }

  async function* getMany(cids: Source<CID>, options: CallOptions = {}): AsyncGenerator<Pair> {
    for await (const cid of cids) {
      options.signal?.throwIfAborted()
      yield { cid, bytes: get(cid, options) }
    }
  }

  async function forget(cid: CID, { signal }: CallOptions = {}): Promise<void> {
    signal?.throwIfAborted()
    own.delete(toHex(cid.multihash.digest))
  }

  return {
    broker: { name: 'ringstore', retrieve, announce: async (cid) => reads.announced(cid) },
    put,
    get,
    getMany,
    delete: forget,

    async has(cid, options) {
      const signal = options?.signal
      signal?.throwIfAborted()
      if (options !== undefined) reads.asked(cid, options)
      const pin = own.get(toHex(cid.multihash.digest))?.pin
      // If that pin has been removed since, the node has a new standing pin, and the block has to be put under that.
      return pin !== undefined && pin === (await standingPin({ signal }))
    },

    putMany: (pairs, options) =>
      readAhead(pairs, {
        admits: (_pair, queued) => queued < PUTS_AT_ONCE,
        load: ({ cid, bytes }) => put(cid, bytes, options),
      }),

    async *deleteMany(cids, options) {
      for await (const cid of cids) {
        await forget(cid, options)
        yield cid
      }
    },

    async *getAll(options) {
      options?.signal?.throwIfAborted()
      yield* getMany(
        [...own.entries()].map(([id, { code }]) => cidOf(code, id)),
        options,
      )
    },
  }
}

async function gather(content: InputPair['bytes']): Promise<Uint8Array> {
  if (content instanceof Uint8Array) return content
  const pieces = new Uint8ArrayList()
  for await (const piece of content) {
    pieces.append(piece)
    checkBodySize(pieces)
  }
  return pieces.subarray()
}
