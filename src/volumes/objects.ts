import { fromString } from 'uint8arrays/from-string'
import type { CallOptions, Receipt } from '../blocks/api.ts'
import { finishing, InvalidInputError, TooLargeError } from '../errors.ts'
import { textOf } from '../records/author.ts'
import type { Draft } from '../tables/draft.ts'
import { abortable } from '../tables/reader.ts'
import type { Tree } from '../tables/tree.ts'
import type { Item } from './item.ts'
import { nextStamp, type FileChange } from './keep-versions.ts'
import { checkRules, LIFECYCLE_KEY, lifecycleIn } from './lifecycle-rules.ts'
import { applyLifecycle } from './lifecycle.ts'
import { BATCH, MAX_FREEING_RULES_BYTES } from './limits.ts'
import { versionsUnder } from './list-versions.ts'
import { checkedMetadata } from './metadata.ts'
import { checkedTags, noteChanges, noteOf, type Notes } from './notes.ts'
import { checkCondition, checkKey, commitObject, ObjectMaker, requireCondition } from './object-commits.ts'
import { asObject, newObject, objectAt, objectsIn, removals } from './object-rows.ts'
import type { Objects } from './objects-api.ts'
import { fsError, type Doing } from './path.ts'
import { versionRemoval } from './remove-versions.ts'
import { settingKey, textAt, textChange } from './settings.ts'
import type { EditWithResult, VolumeCommitOptions, VolumeStore } from './store.ts'
import { checkVersionId, idOf, latestAt, NULL_ID, VERSIONING_KEY, versionAt, versioningIn } from './version-rows.ts'
import type { VolumeView } from './view.ts'

type Given<Call extends keyof Objects> = Parameters<Objects[Call]>
type Result<Call extends keyof Objects> = ReturnType<Objects[Call]>

export class ObjectCalls implements Objects {
  constructor(private readonly store: VolumeStore) {}

  async get(...[key, { signal } = {}]: Given<'get'>): Result<'get'> {
    checkKey(key)
    const maker = await this.maker(signal)
    const item = await objectAt(maker.tree, key)
    return item && maker.object(item)
  }

  async getVersion(...[key, { versionId, signal } = {}]: Given<'getVersion'>): Result<'getVersion'> {
    checkNames(key, versionId)
    const maker = await this.maker(signal)
    const item = await (versionId === undefined ? latestAt(maker.tree, key) : versionAt(maker.tree, key, versionId))
    // Only a delete marker can stand for a key that has no current object.
    return item && (versionId !== undefined || item.keptAt === undefined || item.deleted)
      ? maker.version(item)
      : undefined
  }

  async put(...[key, content, { metadata, tags, onlyIf, signal } = {}]: Given<'put'>): Result<'put'> {
    const { store } = this
    checkKey(key)
    checkCondition(onlyIf)
    if (typeof metadata !== 'function') checkedMetadata(metadata)
    const notes = { tags: tags === undefined ? undefined : checkedTags(tags) }
    const options = { pinFor: () => store.pin(signal), transaction: onlyIf !== undefined, signal }
    return store.write(key, content, options, async ({ receipt, ...stored }) => {
      const item = { ...newObject(key, store.nowMs()), ...stored, metadata: checkedMetadata(metadata) }
      return commitObject(store, async () => ({ item, notes }), { receipt, onlyIf, signal })
    })
  }

  copy(...[from, to, { versionId, metadata, tags, onlyIf, signal } = {}]: Given<'copy'>): Result<'copy'> {
    const { store } = this
    checkNames(from, versionId)
    checkKey(to)
    checkCondition(onlyIf)
    const newTags = tags === undefined ? undefined : checkedTags(tags)
    async function copied(tree: Tree, draft: Draft): Promise<{ item: Item; notes: Notes }> {
      const source = await required(tree, versionId, { syscall: 'copy', path: from, dest: to })
      const { size, content, file } = asObject(source)
      const said = metadata && checkedMetadata(metadata((await ObjectMaker.of(store, tree)).object(source)))
      return {
        item: { ...newObject(to, store.nowMs()), size, content, file, metadata: said ?? source.metadata },
        notes: {
          tags: newTags ?? (await noteOf(tree, source, 'tags', draft)),
          parts: await noteOf(tree, source, 'parts', draft),
        },
      }
    }
    const touched = { paths: [from, to], transaction: onlyIf !== undefined }
    return store.inOrder(touched, signal, () => commitObject(store, copied, { onlyIf, signal }))
  }

  remove(...[keys, { onlyIf, signal } = {}]: Given<'remove'>): Result<'remove'> {
    const { store } = this
    if (!Array.isArray(keys)) throw new InvalidInputError('Give the keys to remove as an array.')
    if (keys.length > BATCH.changes) throw new TooLargeError(`One call may remove ${BATCH.changes} objects.`)
    for (const key of keys) checkKey(key)
    checkCondition(onlyIf)
    async function edit(
      { tree }: VolumeView,
      draft: Draft,
    ): Promise<{ changes: FileChange[]; result: { versionId?: string } }> {
      for (const key of keys) await requireCondition(store, draft, key, onlyIf)
      const [changes, stamp] = [await removals(tree, keys), await nextStamp(draft)]
      if (stamp === undefined) return { changes, result: {} }
      // A key that has no object gets a marker too. Its row, if it has one, is that of a folder with files in it.
      const unchanged: FileChange[] = []
      for (const key of keys.map((text) => fromString(text)))
        unchanged.push({ key, kept: (await tree.get(key))?.cells ?? [] })
      const named = new Set(keys)
      const marked = [...unchanged, ...changes].map((change) => ({
        ...change,
        alwaysMarks: named.has(textOf(change.key)),
      }))
      return { changes: marked, result: { versionId: stamp.isNull ? NULL_ID : stamp.stamp } }
    }
    return this.commit(keys, signal, edit, { proven: this.needsProof, transaction: onlyIf !== undefined })
  }

  removeVersion(...[key, versionId, { onlyIf, signal } = {}]: Given<'removeVersion'>): Result<'removeVersion'> {
    const { store } = this
    checkKey(key)
    checkVersionId(versionId)
    checkCondition(onlyIf)
    const edit: EditWithResult<{ removed: 'object' | 'marker' | undefined }> = async (_view, draft) => {
      await requireCondition(store, draft, key, onlyIf)
      // If lost rows were taken for absent, the wrong version could become the current one.
      const tree = await draft.rowsWithGaps()
      const item = await versionAt(tree, key, versionId)
      if (item === undefined) return { changes: [], result: { removed: undefined } }
      return {
        changes: await versionRemoval(tree, key, versionId),
        result: { removed: item.deleted ? 'marker' : 'object' },
      }
    }
    return this.commit([key], signal, edit, { transaction: true, frees: true, exact: true })
  }

  /** It is a transaction, so that a lifecycle rule cannot expire an object for a tag that has just been taken off. */
  setTags(...[key, given, { versionId, signal } = {}]: Given<'setTags'>): Result<'setTags'> {
    checkNames(key, versionId)
    const tags = checkedTags(given)
    async function edit({ tree }: VolumeView) {
      const item = await required(tree, versionId, { syscall: 'setTags', path: key })
      const result = (await versioningIn(tree)) === undefined ? {} : { versionId: idOf(item) }
      return { changes: noteChanges(item, { tags }), result }
    }
    return this.commit([key], signal, edit, { transaction: true, exact: true })
  }

  async *list(...[options = {}]: Given<'list'>): Result<'list'> {
    const maker = await this.maker(options.signal)
    for await (const found of abortable(objectsIn(maker.tree, options), options.signal))
      yield typeof found === 'string' ? { type: 'prefix', key: found } : maker.object(found)
  }

  async *listVersions(...[options = {}]: Given<'listVersions'>): Result<'listVersions'> {
    if (options.afterVersionId !== undefined) checkVersionId(options.afterVersionId)
    const maker = await this.maker(options.signal)
    for await (const found of abortable(versionsUnder(maker.tree, options), options.signal)) {
      if (typeof found === 'string') yield { type: 'prefix', key: found }
      else yield { ...maker.version(found.item), versionId: idOf(found.item), isLatest: found.isLatest }
    }
  }

  async getVersioning({ signal }: CallOptions = {}): Result<'getVersioning'> {
    return versioningIn((await this.store.state(signal)).rows)
  }

  setVersioning(...[versioning, { signal } = {}]: Given<'setVersioning'>): Promise<Receipt> {
    if (versioning !== 'enabled' && versioning !== 'suspended')
      throw new InvalidInputError('Versioning is "enabled" or "suspended".')
    return this.setText(VERSIONING_KEY, versioning, signal, versioning === 'suspended')
  }

  async getLifecycle({ signal }: CallOptions = {}): Result<'getLifecycle'> {
    return structuredClone((await lifecycleIn((await this.store.state(signal)).rows))?.rules ?? [])
  }

  setLifecycle(...[rules, { signal } = {}]: Given<'setLifecycle'>): Promise<Receipt> {
    checkRules(rules)
    const text = JSON.stringify(rules)
    const frees = fromString(text).length <= MAX_FREEING_RULES_BYTES
    return this.setText(LIFECYCLE_KEY, rules.length === 0 ? undefined : text, signal, frees)
  }

  applyLifecycle({ signal }: CallOptions = {}): Result<'applyLifecycle'> {
    return applyLifecycle(this.store, signal)
  }

  async getSetting(name: string, { signal }: CallOptions = {}): Promise<string | undefined> {
    const key = settingKey(name)
    return textAt((await this.store.state(signal)).rows, key)
  }

  setSetting(name: string, text: string | undefined, { signal }: CallOptions = {}): Promise<Receipt> {
    return this.setText(settingKey(name), text, signal)
  }

  /**
   * A removal replaces only the versions that it has read. If it missed the newest, it would report success and the
   * object would still be there. So its read must be proven, unless the handle has `allowStale` or its own `w`.
   */
  private get needsProof(): boolean {
    const { allowStale, w } = this.store.access
    return !allowStale && w === undefined
  }

  /** Commits after this node's earlier calls on these keys, and gives the edit's result with the receipt. */
  private commit<T extends object>(
    keys: string[],
    signal: AbortSignal | undefined,
    edit: EditWithResult<T>,
    options: VolumeCommitOptions,
  ): Promise<Receipt & T> {
    const { store } = this
    const touched = { paths: keys, transaction: options.transaction }
    const committing = store.inOrder(touched, signal, () => store.commitWithResult(signal, edit, options))
    return finishing(committing, ({ receipt, result }) => ({ ...receipt, ...result }))
  }

  /** With `frees`, the text is a step towards freeing space, so full hosts take it. */
  private setText(
    key: Uint8Array,
    text: string | undefined,
    signal: AbortSignal | undefined,
    frees = false,
  ): Promise<Receipt> {
    const change = textChange(key, text)
    return this.store.commit(signal, async () => [change], { proven: this.needsProof, frees })
  }

  private async maker(signal: AbortSignal | undefined): Promise<ObjectMaker> {
    return ObjectMaker.of(this.store, (await this.store.state(signal)).rows)
  }
}

function checkNames(key: string, versionId: string | undefined): void {
  checkKey(key)
  if (versionId !== undefined) checkVersionId(versionId)
}

/** The current object at the call's path, or the version that it names. */
async function required(tree: Tree, versionId: string | undefined, doing: Doing): Promise<Item> {
  const item = await (versionId === undefined ? objectAt(tree, doing.path) : versionAt(tree, doing.path, versionId))
  if (item === undefined || item.deleted) throw fsError('ENOENT', doing)
  return item
}
