// Reads the roots that a table once had, and replaces a present one that cannot be read.

import { InvalidInputError, NotAuthorizedError, NotFoundError } from '../errors.ts'
import { factsOf, describePin } from '../pins/pin-record.ts'
import { isTablePin } from '../pins/table-pins.ts'
import type { RecordStore } from '../records/store.ts'
import type { OpenedVersion } from '../records/versions.ts'
import { decodeState, type State } from './state.ts'
import type { TableStore } from './store.ts'

/** Gives `undefined` if the call meets something that is malformed, or that the ring has proof of lacking. */
export async function unlessBroken<T>(call: () => T | Promise<T>): Promise<T | undefined> {
  try {
    return await call()
  } catch (error) {
    if ([InvalidInputError, NotAuthorizedError, NotFoundError].some((kind) => error instanceof kind)) return undefined
    throw error
  }
}

/** The state in a version of the root, unless it has none or cannot be decoded. */
export async function stateIn(
  store: RecordStore,
  { root }: TableStore,
  version: OpenedVersion,
): Promise<State | undefined> {
  if (version.value === undefined) return undefined
  root.chunks.attach(store, root.address(store).id)
  return unlessBroken(() => decodeState(root.chunks, store.author.valueOf(root.address(store).id, version)))
}

/** The table's present state, with proof, unless it is too broken for a commit to build on. */
export function readUnlessBroken(store: RecordStore, { root }: TableStore): Promise<State | undefined> {
  return unlessBroken(async () => await readable((await root.readProven(store)).state))
}

/**
 * Puts `state` in place of the versions of the root that are broken, so that commits work again. If each is sound by
 * itself and they only cannot be merged, it replaces them all.
 */
export async function mendRoot(
  store: RecordStore,
  table: TableStore,
  current: OpenedVersion[],
  state: State,
  w: number | undefined,
): Promise<void> {
  const broken: OpenedVersion[] = []
  for (const version of current) {
    const found = await stateIn(store, table, version)
    if (found === undefined || (await unlessBroken(() => readable(found))) === undefined) broken.push(version)
  }
  await table.root.write(store, { versions: broken.length > 0 ? broken : current }, state, { w, undoable: true })
}

/** Whether every pin of a state is in force for good, as a table's pins should be. */
export async function isPinned(store: RecordStore, table: TableStore, { pins, rows }: State): Promise<boolean> {
  const lasting = await unlessBroken(async () =>
    (await table.pins.read(store, pins, true)).filter(
      (record) => describePin(store, record).endsAtMs === undefined && isTablePin(factsOf(store, record)),
    ),
  )
  return lasting?.length === pins.length && (pins.length > 0 || rows.top === undefined)
}

async function readable(state: State): Promise<State> {
  for (const { chunks, top } of [state.rows, state.history]) if (top !== undefined) await chunks.load(top)
  return state
}
