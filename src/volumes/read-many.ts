import { readAhead } from '../time/read-ahead.ts'
import type { Volume, VolumeReading } from './api.ts'
import { findBase } from './find-version.ts'
import { checkedVersion, entryOf, type Item } from './item.ts'
import { FILE_WINDOW, LOOKUPS_AHEAD, MAX_PREFETCH_BYTES } from './limits.ts'
import { cleanPath, folderKey } from './path.ts'
import type { VolumeStore } from './store.ts'
import { VolumeView } from './view.ts'

export async function* readMany(
  store: VolumeStore,
  wanted: Parameters<Volume['readMany']>[0],
  signal: AbortSignal | undefined,
): AsyncGenerator<VolumeReading> {
  const state = await store.state(signal)
  const view = new VolumeView(state.rows)
  const found = readAhead(wanted, {
    admits: (_path, queued) => queued < LOOKUPS_AHEAD,
    async load(given) {
      const { path, base } = typeof given === 'object' && given !== null ? given : { path: given, base: undefined }
      const doing = { syscall: 'open', path }
      const item = await view.find(cleanPath(doing))
      if (base === undefined || item?.type !== 'file') return { path, item }
      return { path, item, had: { base: await findBase(state, item, checkedVersion('base', base, doing), signal) } }
    },
  })

  let windowBytes = 0
  const started = readAhead(found, {
    admits: ({ item }, queued) => queued < FILE_WINDOW.files && windowBytes + weightOf(item) <= FILE_WINDOW.bytes,
    load({ path, item, had }): { weight: number; reading: VolumeReading } {
      const weight = weightOf(item)
      windowBytes += weight
      if (item === undefined) return { weight, reading: { path, entry: undefined } }
      const entry = entryOf(item)
      if (item.type !== 'file') return { weight, reading: { path, entry, content: [] } }
      const content = store.read(item, { signal })
      if (had === undefined) return { weight, reading: { path, entry, content: weight > 0 ? begun(content) : content } }
      const delta = store.readChanges(item, had.base, signal)
      return { weight, reading: { path, entry, content, delta: weight > 0 ? begun(delta) : delta } }
    },
  })
  for await (const { weight, reading } of started) {
    signal?.throwIfAborted()
    yield reading
    windowBytes -= weight
  }
}

/** What is at these paths under a folder. A path that ends in `/` stands for all that is under it too. They are taken as they are, like objects' keys. */
export async function* itemsAt(view: VolumeView, folder: string, paths: string[]): AsyncGenerator<Item> {
  const found = readAhead(paths, {
    admits: (_path, queued) => queued < LOOKUPS_AHEAD,
    load: async (path) => ({ path, item: await view.find(folderKey(folder) + path.replace(/\/$/, '')) }),
  })
  for await (const { path, item } of found) {
    if (item !== undefined) yield item
    if (item?.type === 'folder' && path.endsWith('/')) yield* view.walk(item.path)
  }
}

function weightOf(item: Item | undefined): number {
  return item?.file !== undefined && item.size <= MAX_PREFETCH_BYTES ? item.size : 0
}

/** Starts to fetch the first piece now. If that fails, the error is thrown only when the caller reads the content. */
function begun<Piece>(pieces: AsyncGenerator<Piece>): AsyncIterable<Piece> {
  const first = pieces.next()
  first.catch(() => {})
  return (async function* () {
    const { done, value } = await first
    if (done === true) return
    yield value
    yield* pieces
  })()
}
