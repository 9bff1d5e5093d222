// A user's program, which is compiled and never run.
import type { Blockstore } from 'interface-blockstore'
import { createNode, RingstoreError, UnavailableError } from 'ringstore'
import type { CID, Codec, ErrorCode, List, Ringstore, RingstoreNode, Table, Volume } from 'ringstore'
import { createTestnet, type Testnet } from 'ringstore/testnet'
import { RingstoreProvider, type ProviderStatus } from 'ringstore/yjs'
import * as Y from 'yjs'

type Bytes = Uint8Array<ArrayBuffer>
type Same<A, B> = (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false
/** `typeOf(value).is<T>(true)` compiles only if the value has exactly that type. */
declare function typeOf<Actual>(value: Actual): { is<Expected>(same: Same<Actual, Expected>): void }
declare function first<T>(items: AsyncIterable<T> | Iterable<T>): T
declare const node: RingstoreNode
declare const volume: Volume
declare const cid: CID
interface Cart {
  items: string[]
}

export async function bytesFitTheWebPlatform(): Promise<Blob> {
  const { blocks, blockstore, files, records, tables } = node
  const entry = first(files.walk(cid))
  const reading = first(volume.readMany(['a']))
  blockstore satisfies Blockstore
  return new Blob([
    await blocks.get(cid),
    first(blockstore.get(cid)),
    first(first(blockstore.getAll()).bytes),
    await blockstore.broker.retrieve(cid),
    first(files.cat(cid)),
    entry.type === 'file' ? first(entry.content) : '',
    (await records.get('k'))!.value,
    first(records.list()).value,
    first(records.watch('k'))!.value,
    first((await tables.open('t')).range()).value,
    ...(await (await tables.openList('l')).slice()),
    await volume.readFile('a'),
    first(volume.createReadStream('a')),
    first((await volume.open('a')).read()),
    first((await volume.objects.get('a'))!.read()),
    reading.entry === undefined ? '' : first(reading.content),
  ])
}

export async function anyBytesGoIn(bytes: Uint8Array<SharedArrayBuffer> | Buffer): Promise<void> {
  const table: Table = await node.tables.open('t')
  const list: List = await node.tables.openList('l')
  await node.blocks.put(bytes)
  await node.files.add(bytes)
  await node.records.put('k', bytes)
  await node.records.update('k', () => bytes)
  await table.put('k', bytes)
  await list.append(bytes)
  await volume.writeFile('a', bytes)
}

export async function aCodecFitsEveryCall<T>(codec: Codec<T>, value: T): Promise<Table<T>> {
  const { records, tables } = node
  typeOf((await records.get('k', { codec }))!.value).is<T>(true)
  typeOf(first(records.watch('k', { codec }))!.value).is<T>(true)
  typeOf(first(records.list({ codec })).value).is<T>(true)
  await records.put('k', value, { codec })
  await records.update('k', (values) => values[0] ?? value, { codec })
  await (await tables.openList('l', { codec })).append(value)
  return tables.open('t', { codec })
}

export async function codecsGiveTheirTypes(carts: Codec<Cart>, names: Codec<string>): Promise<void> {
  const { records, tables } = node
  typeOf((await records.get('k', { codec: carts }))!.value).is<Cart>(true)
  typeOf((await records.get('k', { codec: names }))!.value).is<string>(true)
  typeOf((await records.get('k', { codec: 'text' }))!.value).is<string>(true)
  typeOf((await records.get('k', { codec: 'json' }))!.value).is<unknown>(true)
  typeOf((await records.get<Cart>('k', { codec: 'cbor' }))!.value).is<Cart>(true)
  typeOf((await records.get('k', { codec: undefined }))!.value).is<Bytes>(true)
  typeOf(await (await tables.open('t', { codec: carts })).get('k')).is<Cart | undefined>(true)
  await records.update('k', ([name = '']) => name.toUpperCase(), { codec: 'text' })
  await records.update<Cart>('k', (all) => ({ items: all.flatMap(({ items }) => items) }), { codec: 'json' })
  await records.update('k', (all: Cart[]) => all[0]!, { codec: 'json' })
  records.list({ codec: carts, onInvalid: ({ key, bytes, error }) => [key.length, new Blob([bytes]), error.cause] })
  // @ts-expect-error Text is not a cart.
  await records.get<Cart>('k', { codec: 'text' })
  // @ts-expect-error A number is not text.
  await records.put('k', 1, { codec: 'text' })
  // @ts-expect-error A number is not a cart.
  await records.put('k', 1, { codec: carts })
  // @ts-expect-error An object needs a codec.
  await records.put('k', { items: [] })
  // @ts-expect-error There is no such codec.
  await records.get('k', { codec: 'yaml' })
}

export function errorsNarrow(error: unknown): void {
  if (error instanceof UnavailableError) error satisfies RingstoreError
  if (!(error instanceof RingstoreError)) return
  error.code satisfies ErrorCode | undefined
  // @ts-expect-error Only one kind of error has it.
  typeOf(error.needed)
  // @ts-expect-error There is no such code.
  if (error.code === 'ELSOT') return
  // @ts-expect-error There is no such name.
  if (error.name === 'NotFound') return
  if (error.name === 'UnavailableError') typeOf([error.needed, error.answered]).is<number[]>(true)
  if (error.name === 'NotFoundError') typeOf(error.code).is<'ENOENT' | 'ELOST' | 'EREMOVED' | undefined>(true)
  if (error.code === 'EDECODE') typeOf(error.keys).is<string[] | undefined>(true)
}

/** The names of the optional properties that refuse `undefined`. */
type Refusing<Options> = Options extends object
  ? {
      [Name in keyof Options]-?: {} extends Pick<Options, Name>
        ? Record<Name, undefined> extends Pick<Options, Name>
          ? never
          : Name
        : never
    }[keyof Options]
  : never
type LastArgument<Call> = Call extends {
  (...args: infer A): unknown
  (...args: infer B): unknown
  (...args: infer C): unknown
}
  ? Required<A | B | C> extends infer Args
    ? Args extends [...unknown[], infer Last]
      ? Exclude<Last, unknown[] | RingstoreNode>
      : never
    : never
  : never
type RefusingIn<Api> = Api extends unknown
  ? { [Name in keyof Api]-?: Refusing<LastArgument<Api[Name]>> }[keyof Api]
  : never
type Apis =
  | Ringstore
  | Ringstore['blocks' | 'records' | 'files' | 'pins' | 'tables' | 'spaces' | 'volumes' | 'providers' | 'invites']
  | Awaited<ReturnType<Ringstore['spaces']['open'] | Ringstore['tables']['openGraph'] | Volume['open']>>
  | Table
  | List
  | Volume
  | Volume['objects' | 'uploads']
  | Testnet
  | { createNode: typeof createNode; createTestnet: typeof createTestnet }

export async function everyOptionTakesUndefined(refusing: RefusingIn<Apis>, signal?: AbortSignal): Promise<void> {
  refusing satisfies never
  // This shows that the line above can fail.
  typeOf<RefusingIn<{ call(options?: { w?: number }): void }>>('w').is<'w'>(true)
  await node.files.add('a', { signal, ttlMs: undefined, onProgress: undefined })
  await node.tables.open('t', { signal, graceMs: undefined })
  // @ts-expect-error There is no such option.
  await node.files.add('a', { ttl: 1 })
}

export async function nodesAndTestnetsAreDisposable(): Promise<void> {
  await using ring = await createTestnet(3)
  await using client = await createNode({ invite: await ring.nodes[0]!.invite() })
  ring.partition([client], ring.nodes)
  typeOf((await ring.settled()).state).is<'safe' | 'repairing' | 'at-risk' | 'lost'>(true)
}

export async function changesHaveTheValuesOfTheirTable(since: string | null): Promise<void> {
  const carts = await node.tables.open<Cart>('carts', { codec: 'json' })
  const change = first(carts.changes({ prefix: 'a', since }))
  typeOf(change.value).is<Cart | undefined>(true)
  if (change.type === 'put') typeOf(change.value).is<Cart>(true)
  carts.changes({ since: await carts.snapshot() })
  const item = first((await node.tables.openList('chat', { codec: 'text' })).watch({ start: -50, since }))
  typeOf([item.value, item.cursor, item.id]).is<string[]>(true)
}

export async function transactionsAndConditionsHaveTheirTypes(error: unknown): Promise<void> {
  const carts = await node.tables.open<Cart>('carts', { codec: 'json' })
  typeOf(await carts.transaction((tx) => tx.get('k'))).is<Cart | undefined>(true)
  // @ts-expect-error A number is not a cart.
  await carts.transaction((tx) => tx.put('k', 1))
  if (error instanceof RingstoreError && error.name === 'OutcomeUnknownError') await error.retry()
  await volume.rm('a', { onlyIf: (entry) => entry?.isFile() })
  await volume.rename('a', 'b', { onlyIf: async (_taken, find) => (await find('a'))?.size === 0 })
  // @ts-expect-error A version is no condition.
  await volume.writeFile('a', '', { onlyIf: 'a version' })
}

export async function aYjsProviderTakesASpaceOrANode(): Promise<void> {
  const provider = new RingstoreProvider(await node.spaces.open('notes'), 'today', new Y.Doc())
  provider.on('status', ({ status }) => typeOf(status).is<ProviderStatus>(true))
  provider.on('sync', (synced) => typeOf(synced).is<boolean>(true))
  // @ts-expect-error There is no such event.
  provider.on('synched', () => {})
  await new RingstoreProvider(node, 'today', new Y.Doc(), { connect: false }).destroy()
}
