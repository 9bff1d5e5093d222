// A host's copies of registers, as local entries of its store.

import { equals } from 'uint8arrays/equals'
import { digestOf, idOf } from '../dhash/entry.ts'
import { toHex } from '../ring/hash.ts'
import type { Id } from '../ring/id.ts'
import { ENTRY_OVERHEAD_BYTES, LOCAL_KIND, STORE_NAME, type Engine } from '../storage/engine.ts'
import type { Clock } from '../time/clock.ts'
import { RegisterCopy } from './pb/registers.ts'
import type { Copy } from './voting.ts'

const LABEL = `${LOCAL_KIND}10`
const NOTHING = new Uint8Array(0)
const NAME_BYTES = 8

export class SavedCopies {
  /** What the copies that have been read or written add to the engine's `storedBytes`. */
  storedBytes = 0
  private readonly sizes = new Map<Id, number>()
  /** The store's name, and the number of rebuilds of the index that it was read after. */
  private named: { name: Promise<string>; rebuilds: number | undefined } | undefined

  constructor(
    private readonly engine: Engine,
    private readonly clock: Clock,
  ) {}

  /** The engine forgets the name whenever it may have lost an entry. So ask for it after reading a copy, not before. */
  storeName(): Promise<string> {
    const rebuilds = this.engine.damage?.indexRebuilds
    if (this.named !== undefined && this.named.rebuilds === rebuilds) return this.named.name
    const named = (this.named = { name: this.loadName(), rebuilds })
    named.name.catch(() => (this.named = this.named === named ? undefined : this.named))
    return named.name
  }

  /** Calls for one id must not overlap with each other, or with `put`. */
  async get(id: Id): Promise<Copy | undefined> {
    const key = id + LOCAL_KIND
    const head = await this.engine.head(key)
    this.noteSize(id, head?.state)
    if (head === undefined) return undefined
    if (equals(head.digest, digestOf(key, head.state))) return RegisterCopy.decode(head.state) as Copy
    // Its promise is lost with it. The name goes first, so that no crash leaves the old name with the copy missing.
    await this.storeName()
    await this.engine.setMeta(STORE_NAME, NOTHING)
    this.named = undefined
    await this.engine.delete(key)
    this.noteSize(id, undefined)
    return undefined
  }

  /** A vote may be a step towards freeing space, and takes no more room than the one before, so a full disk takes it. */
  async put(copy: Copy): Promise<void> {
    const [key, state] = [copy.id + LOCAL_KIND, RegisterCopy.encode(copy)]
    await this.engine.put(key, { state, body: NOTHING, digest: digestOf(key, state) }, [LABEL], { frees: true })
    this.noteSize(copy.id, state)
  }

  async idsAfter(after: Id, limit: number): Promise<Id[]> {
    const found = await this.engine.find(LABEL, { label: LABEL, key: after && after + LOCAL_KIND }, limit)
    return found.map(({ key }) => idOf(key))
  }

  private noteSize(id: Id, state: Uint8Array | undefined): void {
    const bytes = state === undefined ? 0 : state.length + ENTRY_OVERHEAD_BYTES
    this.storedBytes += bytes - (this.sizes.get(id) ?? 0)
    if (bytes === 0) this.sizes.delete(id)
    else this.sizes.set(id, bytes)
  }

  private async loadName(): Promise<string> {
    const saved = await this.engine.getMeta(STORE_NAME)
    if (saved !== undefined && saved.length > 0) return toHex(saved)
    const name = Uint8Array.from({ length: NAME_BYTES }, () => Math.floor(this.clock.random() * 256))
    await this.engine.setMeta(STORE_NAME, name)
    return toHex(name)
  }
}
