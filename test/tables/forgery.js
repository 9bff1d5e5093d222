// What the holder of a write token can do with altered code.
import { vi } from 'vitest'
import { edit } from '../../src/tables/edit.ts'
import { TableStore } from '../../src/tables/store.ts'

/** The store to which `write` commits. */
export async function storeBehind(write) {
  const commit = vi.spyOn(TableStore.prototype, 'commit')
  await write()
  const [store] = commit.mock.contexts
  commit.mockRestore()
  return store
}

export async function cellAt(store, key) {
  return (await (await store.read(undefined)).rows.get(Buffer.from(key))).cells[0]
}

/** Commits these cells as they are given, to the `rows` or the `history`. */
export function plant(store, key, cells, tree = 'rows') {
  return store.commit(undefined, async (draft) => {
    draft.amend({ [tree]: await edit(draft.state[tree], [{ key: Buffer.from(key), cells }]) })
  })
}

/** Runs `second` while the commit of `first` is under way, so that neither sees the other. */
export async function unawareOfEachOther(store, first, second) {
  const [began, released] = [Promise.withResolvers(), Promise.withResolvers()]
  const { root } = store
  root.write = async (...given) => {
    delete root.write
    began.resolve()
    await released.promise
    return root.write(...given)
  }
  const writing = first()
  await began.promise
  await second()
  released.resolve()
  await writing
}

/** A node's user and device, as a record that it writes shows them. */
export async function authorOfNode({ records, libp2p }) {
  await records.put(`${libp2p.peerId}`, 'here')
  return (await records.get(`${libp2p.peerId}`)).versions[0].author
}
