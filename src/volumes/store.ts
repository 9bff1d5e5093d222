import { CID } from 'multiformats/cid'
import { fromString } from 'uint8arrays/from-string'
import type { Receipt } from '../blocks/api.ts'
import { NotFoundError } from '../errors.ts'
import type { FileContent, JoiningFiles } from '../files/index.ts'
import { faultInTarget } from '../files/path.ts'
import type { Change, Draft } from '../tables/draft.ts'
import { DEFAULT_GRACE_MS } from '../tables/limits.ts'
import type { State } from '../tables/merge.ts'
import type { TableStore } from '../tables/store.ts'
import type { ByteRange, EntryOptions } from './api.ts'
import { newItem, putOf, type Item } from './item.ts'
import { DEFAULT_KEEP_MS, MAX_ROW_CONTENT_BYTES } from './limits.ts'
import { fsError, type Doing } from './path.ts'
import { View } from './view.ts'

/** A volume always keeps snapshots. A table that was never made, or has been destroyed, keeps none. */
export function isVolume({ keepMs }: State): boolean {
  return keepMs > 0
}

export function linkItem(path: string, target: string, options: EntryOptions, doing: Doing): Item {
  const fault = faultInTarget(target)
  if (fault !== undefined) throw fsError('EINVAL', doing, `the link's target ${fault}`)
  return { ...newItem('symlink', path, options), target: fromString(target) }
}

/** A file's content, stored and ready for a row. */
export interface Stored extends Pick<Item, 'size' | 'file' | 'pin'> {
  content?: Uint8Array
  receipt?: Receipt | undefined
}

/** One volume as it is stored: a table, and the files that its rows keep alive. */
export class VolumeStore {
  constructor(
    readonly table: TableStore,
    readonly files: JoiningFiles,
    /** The table of its unfinished uploads. */
    readonly uploads: TableStore,
  ) {}

  /** Makes the volume unless it is there. The root's row is written once, and so tells when that was. */
  async create(given: number | undefined, signal: AbortSignal | undefined): Promise<void> {
    await this.table.commit(signal, async (draft) => {
      const made = await new View(await draft.rows()).hasRow('')
      const keepMs = Math.ceil(given ?? (draft.state.keepMs || DEFAULT_KEEP_MS))
      if (keepMs !== draft.state.keepMs) draft.amend({ keepMs, graceMs: Math.min(DEFAULT_GRACE_MS, keepMs) })
      if (!made) draft.change([putOf(newItem('folder', '', { mtimeMs: draft.dot.atMs }))])
    })
  }

  async state(signal: AbortSignal | undefined): Promise<State> {
    return present(await this.table.read(signal))
  }

  async view(signal: AbortSignal | undefined): Promise<View> {
    return new View((await this.state(signal)).rows)
  }

  async commit(
    signal: AbortSignal | undefined,
    edit: (view: View, draft: Draft) => Promise<Change[]>,
  ): Promise<Receipt> {
    const { receipt } = await this.table.commit(signal, async (draft) => {
      present(draft.state)
      draft.change(await edit(new View(await draft.rows()), draft))
    })
    return receipt
  }

  /** `pinFor` is asked only if the content is too large for its row, or is a stream. */
  async store(given: FileContent, pinFor: () => Promise<string>, signal: AbortSignal | undefined): Promise<Stored> {
    const content = typeof given === 'string' ? fromString(given) : given
    if (content instanceof Uint8Array && content.length <= MAX_ROW_CONTENT_BYTES)
      return { size: content.length, content: new Uint8Array(content) }
    return this.storeFile(content, await pinFor(), signal)
  }

  async storeFile(
    content: FileContent,
    pin: string,
    signal: AbortSignal | undefined,
  ): Promise<Stored & { file: Uint8Array }> {
    const stored: Stored = { size: 0, pin }
    try {
      const cid = await this.files.add(content, {
        pin,
        signal,
        onProgress: ({ bytes }) => (stored.size = bytes),
        onReceipt: (receipt) => (stored.receipt = receipt),
      })
      return { ...stored, file: cid.bytes }
    } catch (error) {
      // Should this fail too, the blocks stay until something else is freed.
      if (stored.size > 0) this.litter(undefined).catch(() => {})
      throw error
    }
  }

  /** The pin to store content under. */
  async pin(signal: AbortSignal | undefined): Promise<string> {
    return (await this.state(signal)).pins[0] ?? this.table.contentPin(signal)
  }

  /** Sees to it that this generation will be collected, as it has blocks that no row may ever reach. Gives its pin. */
  async litter(signal: AbortSignal | undefined): Promise<string> {
    const { littered, pins } = await this.state(signal)
    if (littered && pins[0] !== undefined) return pins[0]
    const { result } = await this.table.commit(signal, (draft) => {
      if (!present(draft.state).littered) draft.amend({ littered: true })
      return draft.state.pins[0]
    })
    return result ?? this.table.contentPin(signal)
  }

  /** Ends the volume in the commit that finds it empty, so that no write through this node can come in between. */
  async closeIfEmpty(name: string, signal: AbortSignal | undefined): Promise<void> {
    await this.commit(signal, async (view, draft) => {
      for await (const { type, keyed } of view.walk(''))
        if (type !== 'folder' || keyed) throw fsError('ENOTEMPTY', { syscall: 'remove', path: name })
      draft.amend({ keepMs: 0 })
      return []
    })
  }

  async *read({ file, content }: Item, { start = 0, end = Infinity, signal }: ByteRange): AsyncGenerator<Uint8Array> {
    if (file !== undefined) yield* this.files.cat(CID.decode(file), { offset: start, length: end + 1 - start, signal })
    // A copy, as the row's bytes are those of a cached chunk.
    else if (start < content.length) yield new Uint8Array(content.subarray(start, end + 1))
  }
}

function present(state: State): State {
  if (!isVolume(state)) throw Object.assign(new NotFoundError('The volume has been removed.'), { code: 'EREMOVED' })
  return state
}
