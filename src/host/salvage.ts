import { concat } from 'uint8arrays/concat'
import { BLOCK, PIN_LABEL, SALVAGED } from '../blocks/kind.ts'
import { digestOf, idOf, keyOf, Kinds } from '../dhash/entry.ts'
import { createRecordKind, openRecord, recordId } from '../records/kind.ts'
import { fromHex, sha256, toHex } from '../ring/hash.ts'
import type { Stray } from '../storage/disk/messages.ts'
import type { Identify, RebuildReport } from '../storage/disk/rebuilding-index.ts'
import type { Key } from '../storage/engine.ts'

/** Tells which entry a piece of a damaged store belongs to. A body in a file is verified when it is read, as any other is. */
export function createIdentify(): Identify {
  const record = createRecordKind(undefined)
  const kinds = new Kinds([BLOCK, record])

  function keyFromContents({ state, body }: Stray): Key {
    if (body instanceof Uint8Array && body.length > 0) return keyOf(toHex(sha256(body)), BLOCK)
    const { space, name } = openRecord(state!)
    return keyOf(recordId(space, name), record)
  }

  return async (stray) => {
    try {
      const key = stray.key ?? keyFromContents(stray)
      const state = stray.state ?? pinsFromLabels(stray)
      const kind = kinds.of(key)
      await kind.validateState(idOf(key), state)
      return { key, state, digest: digestOf(key, state), accounts: stray.accounts, labels: kind.labels(state) }
    } catch {
      // Too little is left of it.
      return undefined
    }
  }
}

function pinsFromLabels({ labels }: Stray): Uint8Array {
  return labels.length === 0 ? SALVAGED : concat(labels.map((label) => fromHex(label.slice(PIN_LABEL.length))))
}

export function describeRebuild({ reason, entries, entriesBefore, entriesLost, valuesLost }: RebuildReport): string {
  const kept = entriesBefore === undefined || entries > entriesBefore ? entries : `${entries} of its ${entriesBefore}`
  return [
    `The index on this disk was damaged (${reason}), and has been rebuilt with ${kept} entries.`,
    ...(entriesLost ? ['What it lacks is fetched from the other holders, if there are any.'] : []),
    ...(valuesLost ? ["This node's keys may be lost. If it had a recovery secret, recover that again."] : []),
  ].join(' ')
}
