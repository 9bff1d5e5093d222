// Minimal files for testing a table's collector. Each has two blocks: a leaf, and a root whose body is the leaf's id.
import { CID } from 'multiformats/cid'
import { code as RAW } from 'multiformats/codecs/raw'
import { fromString } from 'uint8arrays/from-string'
import { cidOf } from '../blocks/cid.ts'
import { BLOCK } from '../blocks/kind.ts'
import { keyOf } from '../dhash/entry.ts'
import { NotFoundError } from '../errors.ts'
import type { WithStore } from '../records/store.ts'
import { fromHex, sha256, toHex } from '../ring/hash.ts'
import type { TableStore } from '../tables/store.ts'
import { sleep } from '../time/bell.ts'

/** Stores a file under the pin of the table's current generation, then waits `durationMs` to imitate a slow upload. */
export async function storeFile(
  table: TableStore,
  text: string,
  durationMs: number,
): Promise<{ file: Uint8Array; pin: string }> {
  const pin = await table.contentPin(undefined)
  const leaf = fromString(text)
  const root = sha256(leaf)
  await table.host.withStore(undefined, async ({ dhash }) => {
    for (const body of [leaf, root]) await dhash.put(keyOf(toHex(sha256(body)), BLOCK), { state: fromHex(pin), body })
    await sleep(dhash.clock, durationMs, dhash.stopping)
  })
  return { file: cidOf(RAW, toHex(sha256(root))).bytes, pin }
}

export async function* blocksOfFile(withStore: WithStore, file: CID): AsyncGenerator<CID> {
  const root = await bodyOf(withStore, file.multihash.digest)
  if (root === undefined) throw new NotFoundError(`The ring has no file ${file.toString()}.`)
  yield* [file, cidOf(RAW, toHex(root))]
}

export async function isWhole(withStore: WithStore, file: Uint8Array): Promise<boolean> {
  const root = await bodyOf(withStore, CID.decode(file).multihash.digest)
  return root !== undefined && (await bodyOf(withStore, root)) !== undefined
}

function bodyOf(withStore: WithStore, id: Uint8Array): Promise<Uint8Array | undefined> {
  return withStore(undefined, async ({ dhash }) => (await dhash.get(keyOf(toHex(id), BLOCK), { what: 'a file' }))?.body)
}
