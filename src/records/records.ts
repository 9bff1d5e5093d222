import { raceSignal } from 'race-signal'
import { v7 as uuid } from 'uuid'
import { checkDuration } from '../access/grant.ts'
import { Watch } from '../dhash/watch.ts'
import { worstOf } from '../dhash/write.ts'
import { UnavailableError } from '../errors.ts'
import { SECOND_MS } from '../limits.ts'
import { toHex } from '../ring/hash.ts'
import type { Id } from '../ring/id.ts'
import { sleep } from '../time/bell.ts'
import { Turns } from '../time/turns.ts'
import type {
  CodecOptions,
  RecordListOptions,
  RecordReadOptions,
  RecordReceipt,
  Records,
  RecordState,
  RecordUpdateOptions,
  RecordWriteOptions,
  ValueCodec,
} from './api.ts'
import { keyBytes, type Address } from './author.ts'
import { formatContext, parseContext } from './context.ts'
import { AREAS, openRecord } from './kind.ts'
import { readRecord, recordKey, type RecordStore, type WithStore, type Written } from './store.ts'
import { codecOf, decodeValue, encodeValue } from './values.ts'
import { contextOf, hasExpired, newestFirst, type Dot, type Opened } from './versions.ts'

type Coded<Options> = Options & CodecOptions<unknown>
type Merge = (values: unknown[]) => unknown

export function createRecords(withStore: WithStore): Records {
  // One node's updates of a key take turns, so that they leave one version and not one each.
  const updates = new Turns()

  async function put(key: string, value: Uint8Array | undefined, options: RecordWriteOptions): Promise<RecordReceipt> {
    return withStore(options.signal, async (store) => {
      const address = writable(store, key, options)
      if (options.context !== undefined)
        return write(store, address, value, parseContext(address.id, options.context), options)
      const draft = { value, ttlMs: options.ttlMs ?? Infinity }
      return receiptOf(
        address,
        await store.replace(address, draft, options, () => readable(store, key, address, options)),
      )
    })
  }

  async function update(key: string, merge: Merge, options: Coded<RecordUpdateOptions>): Promise<RecordReceipt> {
    const codec = codecOf(options)
    const { address, versions, state } = await withStore(options.signal, async (store) => {
      const address = writable(store, key, options)
      const versions = await readable(store, key, address, options)
      return { address, versions, state: present(store, key, address.id, versions, codec) }
    })
    const value = encodeValue<unknown>(await merge(state?.versions.map((version) => version.value) ?? []), codec)
    return withStore(options.signal, (store) => write(store, address, value, contextOf(versions), options))
  }

  const records = {
    get: (key: string, options: Coded<RecordReadOptions> = {}) =>
      withStore(options.signal, async (store) => {
        const codec = codecOf(options)
        const { id } = store.author.address(AREAS.user, key)
        return present(store, key, id, versionsOf(await readSurely(store, key, id, options)), codec)
      }),

    put: async (key: string, value: unknown, options: Coded<RecordWriteOptions> = {}) =>
      put(key, encodeValue(value, codecOf(options)), options),

    delete: (key: string, { context, w, signal }: RecordWriteOptions = {}) =>
      put(key, undefined, { context, w, signal }),

    async update(key: string, merge: Merge, options: Coded<RecordUpdateOptions> = {}) {
      keyBytes(key)
      return raceSignal(
        updates.run(key, () => update(key, merge, options)),
        options.signal,
      )
    },

    async *watch(key: string, options: CodecOptions<unknown> = {}) {
      const store = await withStore(options.signal, async (entered) => entered)
      yield* watch(store, key, options)
    },

    async *list(options: Coded<RecordListOptions> = {}) {
      const { prefix = '', signal } = options
      const codec = codecOf(options)
      const store = await withStore(signal, async (entered) => entered)
      for await (const { key, id, versions } of store.list(AREAS.user, prefix, either(store, signal))) {
        const state = present(store, key, id, versions, codec)
        if (state !== undefined) yield { key, ...state }
      }
    },

    uniqueKey(prefix = '') {
      const key = prefix + uuid()
      keyBytes(key)
      return key
    },
  }
  // The overloads tell callers what each codec gives. Here a value is whatever its codec says.
  return records as Records
}

function describe(key: string): string {
  return `the record ${JSON.stringify(key.slice(0, 100))}`
}

function either({ dhash }: RecordStore, signal: AbortSignal | undefined): AbortSignal {
  const { stopping } = dhash.parts
  return signal === undefined ? stopping : AbortSignal.any([signal, stopping])
}

/** Refuses a write that cannot work before anything is read. */
function writable({ author, dhash }: RecordStore, key: string, { ttlMs, w }: RecordWriteOptions): Address {
  author.keys.signer()
  if (ttlMs !== undefined) checkDuration("A record's lifetime", ttlMs)
  dhash.parts.placement.checkQuorum('w', w)
  return author.address(AREAS.user, key)
}

/** A version that this misses is not lost. It stays beside the write that follows. */
async function readable(
  store: RecordStore,
  key: string,
  { id }: Address,
  { r, signal }: { r?: number; signal?: AbortSignal },
): Promise<Opened[]> {
  const record = await readRecord(store.dhash, id, { what: describe(key), r, prove: 'nothing', signal })
  return record?.versions ?? []
}

async function write(
  store: RecordStore,
  address: Address,
  value: Uint8Array | undefined,
  context: Dot[],
  options: RecordWriteOptions,
): Promise<RecordReceipt> {
  return receiptOf(address, await store.write(address, { value, context, ttlMs: options.ttlMs ?? Infinity }, options))
}

function receiptOf({ id }: Address, written: Written): RecordReceipt {
  return { context: formatContext(id, written.context), ...worstOf(written) }
}

function versionsOf(state: Uint8Array | undefined): Opened[] {
  return state === undefined ? [] : openRecord(state).versions
}

/** A value may be stale. That there is none is never a guess, whether the record is absent or only has tombstones. */
async function readSurely(
  store: RecordStore,
  key: string,
  id: Id,
  { r, signal }: { r?: number; signal?: AbortSignal },
): Promise<Uint8Array | undefined> {
  const options = { what: describe(key), signal }
  const state = await store.dhash.getState(recordKey(id), { ...options, r })
  if (state === undefined || withValues(versionsOf(state), store.wallMs()).length > 0) return state
  return store.dhash.getState(recordKey(id), { ...options, prove: 'everything' })
}

function withValues(versions: Opened[], wallMs: number): Opened[] {
  return newestFirst(versions.filter((version) => version.value !== undefined && !hasExpired(version, wallMs)))
}

function present<T>(
  store: RecordStore,
  key: string,
  id: Id,
  all: Opened[],
  codec: ValueCodec<T>,
  wallMs = store.wallMs(),
): RecordState<T> | undefined {
  const versions = withValues(all, wallMs).map((version) => ({
    value: decodeValue(key, store.author.valueOf(id, version), codec),
    writtenAtMs: version.dot.atMs,
    ...(version.expiresAtMs === 0 ? {} : { expiresAtMs: version.expiresAtMs }),
  }))
  return versions[0] && { value: versions[0].value, versions, context: formatContext(id, contextOf(all)) }
}

async function* watch<T>(
  store: RecordStore,
  key: string,
  options: CodecOptions<T>,
): AsyncGenerator<RecordState<T> | undefined> {
  const codec = codecOf(options)
  const signal = either(store, options.signal)
  const { id } = store.author.address(AREAS.user, key)
  const watching = new Watch(store.dhash.parts, recordKey(id), await firstState(store, key, id, signal))
  let shown: string | undefined
  for (;;) {
    signal.throwIfAborted()
    const { state } = watching
    const versions = versionsOf(state)
    const wallMs = store.wallMs()
    const visible = withValues(versions, wallMs)
    const summary = visible.map(({ signature }) => toHex(signature)).join()
    if (summary !== shown) yield present(store, key, id, versions, codec, wallMs)
    shown = summary
    const nextExpiryMs = Math.min(...visible.map(({ expiresAtMs }) => expiresAtMs || Infinity))
    await watching.changed(state, nextExpiryMs - store.wallMs(), signal)
  }
}

/** A watch outlasts outages, so it waits one out at its start too. */
async function firstState(
  store: RecordStore,
  key: string,
  id: Id,
  signal: AbortSignal,
): Promise<Uint8Array | undefined> {
  for (;;) {
    try {
      return await readSurely(store, key, id, { signal })
    } catch (error) {
      if (!(error instanceof UnavailableError)) throw error
      await sleep(store.dhash.parts.clock, SECOND_MS, signal)
    }
  }
}
