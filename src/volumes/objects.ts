import type { CallOptions, Receipt } from '../blocks/api.ts'
import { worstOf } from '../dhash/client/write.ts'
import { InvalidInputError, TooLargeError } from '../errors.ts'
import type { FileContent } from '../files/api.ts'
import { abortable } from '../tables/reader.ts'
import type { Tree } from '../tables/tree.ts'
import { keyOf, versionOf, type Item } from './item.ts'
import { BATCH } from './limits.ts'
import { checkedMetadata } from './metadata.ts'
import { newObject, objectAt, objectsIn, place, removals } from './object-rows.ts'
import type { MetadataOptions, ObjectListOptions, Objects, VolumeObject } from './objects-api.ts'
import { checkLength, checkRange, fsError } from './path.ts'
import { settingKey, textAt, textChange } from './settings.ts'
import type { VolumeStore } from './store.ts'

export class ObjectCalls implements Objects {
  constructor(private readonly store: VolumeStore) {}

  async get(key: string, { signal }: CallOptions = {}): Promise<VolumeObject | undefined> {
    checkKey(key)
    const item = await objectAt((await this.store.state(signal)).rows, key)
    return item && objectOf(this.store, item)
  }

  async put(key: string, content: FileContent, { metadata, signal }: MetadataOptions = {}): ReturnType<Objects['put']> {
    const { store } = this
    checkKey(key)
    if (typeof metadata !== 'function') checkedMetadata(metadata)
    return store.write(key, content, { pinFor: () => store.pin(signal), signal }, async ({ receipt, ...stored }) => {
      const item = { ...newObject(key, store.nowMs()), ...stored, metadata: checkedMetadata(metadata) }
      return commitObject(store, () => item, { receipt, signal })
    })
  }

  copy(...[from, to, { metadata, signal } = {}]: Parameters<Objects['copy']>): ReturnType<Objects['copy']> {
    const { store } = this
    for (const key of [from, to]) checkKey(key)
    async function copied(tree: Tree): Promise<Item> {
      const source = await objectAt(tree, from)
      if (source === undefined) throw fsError('ENOENT', { syscall: 'copy', path: from, dest: to })
      const { size, content, file } = source
      const said = metadata === undefined ? source.metadata : checkedMetadata(metadata(objectOf(store, source)))
      return { ...newObject(to, store.nowMs()), size, content, file, metadata: said }
    }
    return commitObject(store, copied, { paths: [from, to], signal })
  }

  remove(keys: string[], { signal }: CallOptions = {}): Promise<Receipt> {
    if (!Array.isArray(keys)) throw new InvalidInputError('Give the keys to remove as an array.')
    if (keys.length > BATCH.changes) throw new TooLargeError(`One call may remove ${BATCH.changes} objects.`)
    for (const key of keys) checkKey(key)
    // A removal replaces only the versions that it has read. If it missed the newest, it would report success and the
    // object would still be there. So its read must be proven, unless the handle has `allowStale` or its own `w`.
    const { allowStale, w } = this.store.access
    const proven = !allowStale && w === undefined
    return this.store.commitInOrder({ paths: keys }, signal, ({ tree }) => removals(tree, keys), { proven })
  }

  async *list(options: ObjectListOptions = {}): ReturnType<Objects['list']> {
    const { rows } = await this.store.state(options.signal)
    for await (const found of abortable(objectsIn(rows, options), options.signal))
      yield typeof found === 'string' ? { type: 'prefix', key: found } : objectOf(this.store, found)
  }

  async getSetting(name: string, { signal }: CallOptions = {}): Promise<string | undefined> {
    const key = settingKey(name)
    return textAt((await this.store.state(signal)).rows, key)
  }

  setSetting(name: string, text: string | undefined, { signal }: CallOptions = {}): Promise<Receipt> {
    const change = textChange(settingKey(name), text)
    return this.store.commit(signal, async () => [change], { proven: true })
  }
}

export function checkKey(key: string): void {
  if (typeof key !== 'string' || key === '' || key.includes('\0') || !key.isWellFormed())
    throw new InvalidInputError("An object's key is Unicode text of one or more characters, none of them NUL.")
  checkLength(key, { syscall: 'key', path: key })
}

/**
 * Commits the object that `make` returns, after this node's earlier calls on `paths`. `receipt` comes from storing the
 * object's content, and the result reports the worse of that and the commit's receipt.
 */
export async function commitObject(
  store: VolumeStore,
  make: (tree: Tree) => Item | Promise<Item>,
  { receipt, paths = [], signal }: { receipt?: Receipt | undefined; paths?: string[]; signal: AbortSignal | undefined },
): Promise<VolumeObject & Receipt> {
  let item!: Item
  const committed = await store.commitInOrder({ paths }, signal, async ({ tree }) => {
    const { placed, changes } = await place(tree, await make(tree))
    item = placed
    return changes
  })
  return { ...objectOf(store, item), ...worstOf(committed, receipt) }
}

function objectOf(store: VolumeStore, item: Item): VolumeObject {
  const key = keyOf(item)
  return {
    type: 'object',
    key,
    size: item.size,
    mtimeMs: item.mtimeMs,
    version: versionOf(item),
    metadata: Object.fromEntries(item.metadata),
    async *read(range = {}) {
      checkRange(range, { syscall: 'read', path: key })
      yield* store.read(item, range)
    },
  }
}
