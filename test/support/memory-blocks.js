import { CID } from 'multiformats/cid'
import * as raw from 'multiformats/codecs/raw'
import { sha256 } from 'multiformats/hashes/sha2'
import { NotFoundError } from '../../src/errors.ts'

/** The `Blocks` interface over a map, with a record of its calls, for testing what is built on blocks. */
export class MemoryBlocks {
  stored = new Map()
  puts = []
  gets = []
  /** Every put and get waits for this first. A test replaces it to delay a call or to fail it. */
  before = async (_cid, _options) => {}
  receiptFor = (_cid) => ({ copies: 3, degraded: false })

  async put(bytes, options = {}) {
    const cid = CID.createV1(options.codec ?? raw.code, await sha256.digest(bytes))
    this.puts.push({ cid, length: bytes.length, options })
    await this.before(cid, options)
    this.stored.set(keyOf(cid), bytes)
    options.onReceipt?.(this.receiptFor(cid))
    return cid
  }

  async get(cid, options = {}) {
    this.gets.push({ cid, options })
    await this.before(cid, options)
    const bytes = this.stored.get(keyOf(cid))
    if (bytes === undefined) throw new NotFoundError(`${cid} is not in the ring.`)
    return bytes
  }

  async has(cid) {
    return this.stored.has(keyOf(cid))
  }

  async copies(cid) {
    return this.stored.has(keyOf(cid)) ? this.receiptFor(cid).copies : 0
  }

  lose(cid) {
    this.stored.delete(keyOf(cid))
  }
}

function keyOf(cid) {
  return Buffer.from(cid.multihash.digest).toString('hex')
}

/** Never resolves, but fails once the call is cancelled. */
export function untilCancelled(_cid, { signal }) {
  return new Promise((_resolve, reject) => {
    signal.throwIfAborted()
    signal.addEventListener('abort', () => reject(signal.reason))
  })
}

/** Resolves once everything that needs no I/O has run as far as it can. */
export function settled() {
  return new Promise((resolve) => setImmediate(resolve))
}

export async function bytesOf(chunks) {
  return Buffer.concat(await Array.fromAsync(chunks))
}
