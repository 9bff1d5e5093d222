import { readAhead } from '../time/read-ahead.ts'
import type { VolumeReading } from './api.ts'
import { entryOf, type Item } from './item.ts'
import { FILE_WINDOW, LOOKUPS_AHEAD, MAX_PREFETCH_BYTES } from './limits.ts'
import { cleanPath, folderKey } from './path.ts'
import type { VolumeStore } from './store.ts'
import type { VolumeView } from './view.ts'

export async function* readMany(
  store: VolumeStore,
  paths: Iterable<string> | AsyncIterable<string>,
  signal: AbortSignal | undefined,
): AsyncGenerator<VolumeReading> {
  const view = await store.view(signal)
  const found = readAhead(paths, {
    admits: (_path, queued) => queued < LOOKUPS_AHEAD,
    load: async (path) => ({ path, item: await view.find(cleanPath({ syscall: 'open', path })) }),
  })

  let windowBytes = 0
  const started = readAhead(found, {
    admits: ({ item }, queued) => queued < FILE_WINDOW.files && windowBytes + weightOf(item) <= FILE_WINDOW.bytes,
    load({ path, item }) {
      const weight = weightOf(item)
      windowBytes += weight
      if (item === undefined) return { weight, reading: { path, entry: undefined } }
      if (item.type !== 'file') return { weight, reading: { path, entry: entryOf(item), content: [] } }
      const content = store.read(item, { signal })
      return { weight, reading: { path, entry: entryOf(item), content: weight > 0 ? begun(content) : content } }
    },
  })
  for await (const { weight, reading } of started) {
    signal?.throwIfAborted()
    yield reading
    windowBytes -= weight
  }
}

/** What is at these paths under a folder. A path that ends in `/` stands for all that is under it too. */
export async function* itemsAt(view: VolumeView, folder: string, paths: string[]): AsyncGenerator<Item> {
  const found = readAhead(paths, {
    admits: (_path, queued) => queued < LOOKUPS_AHEAD,
    load: async (path) => ({ path, item: await view.find(folderKey(folder) + cleanPath({ syscall: 'stat', path })) }),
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
function begun(pieces: AsyncGenerator<Uint8Array<ArrayBuffer>>): AsyncIterable<Uint8Array<ArrayBuffer>> {
  const first = pieces.next()
  first.catch(() => {})
  return (async function* () {
    const { done, value } = await first
    if (done === true) return
    yield value
    yield* pieces
  })()
}
