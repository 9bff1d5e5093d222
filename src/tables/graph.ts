import { raceSignal } from 'race-signal'
import type { CallOptions, Receipt } from '../blocks/api.ts'
import { InvalidInputError } from '../errors.ts'
import { textOf } from '../records/author.ts'
import type { Edge, Graph } from './api.ts'
import { authorOf } from './attestations.ts'
import { acceptLoss } from './damage.ts'
import type { Change, Draft } from './draft.ts'
import { keyRange, rowKey, wholeNumber } from './keys.ts'
import { nextKey } from './list.ts'
import { abortable } from './reader.ts'
import { commitChanges, destroy, rowsOf, type TableHandle } from './table.ts'

/**
 * A table with two rows for each edge, where `place` is a key as a list would give it:
 *
 *     [from, type, "added"] place  ->  to       for `neighbours`, which lists edges in the order of adding
 *     [from, type, "edge"] to      ->  place    for `has` and `count`, and to find the first row when it is removed
 */
export class OpenGraph implements Graph {
  constructor(private readonly handle: TableHandle) {}

  async add(from: string, type: string, to: string, { signal }: CallOptions = {}): Promise<Receipt> {
    const [key, value] = [edgeKey(from, type, to), rowKey(to)]
    return commitChanges(this.handle, signal, async (draft) => {
      const place = nextKey(draft)
      const listed = { key: rowKey(prefixOf('added', from, type) + place), value }
      return [...(await removal(draft, from, type, key)), listed, { key, value: rowKey(place) }]
    })
  }

  async remove(from: string, type: string, to: string, { signal }: CallOptions = {}): Promise<Receipt> {
    const key = edgeKey(from, type, to)
    return commitChanges(this.handle, signal, (draft) => removal(draft, from, type, key))
  }

  acceptLoss({ signal }: CallOptions = {}): Promise<Receipt> {
    return acceptLoss(this.handle.store, signal, this.handle)
  }

  destroy({ signal }: CallOptions = {}): Promise<void> {
    return destroy(this.handle, signal)
  }

  async has(from: string, type: string, to: string, { signal }: CallOptions = {}): Promise<boolean> {
    const key = edgeKey(from, type, to)
    return (await raceSignal((await rowsOf(this.handle, signal)).get(key), signal)) !== undefined
  }

  async *neighbours(
    from: string,
    type: string,
    options: Parameters<Graph['neighbours']>[2] = {},
  ): AsyncGenerator<Edge> {
    const prefix = prefixOf('added', from, type)
    const limit = wholeNumber('limit', options.limit) ?? Infinity
    const rows = await rowsOf(this.handle, options.signal)
    // If two writers add the same edge at once, it has an "added" row from each, and must still be given only once.
    const seen = new Set<string>()
    for await (const { key, cells } of abortable(rows.rows(keyRange({ prefix, reverse: true })), options.signal)) {
      if (seen.size >= limit) return
      const to = textOf(cells[0]!.value)
      if (seen.has(to)) continue
      seen.add(to)
      const addedAtMs = Number.parseInt(textOf(key).slice(prefix.length, prefix.length + 12), 16)
      const author = options.authors === true ? authorOf(cells[0]!) : undefined
      yield { to, addedAtMs, ...(author && { author }) }
    }
  }

  async count(from: string, type: string, { signal }: CallOptions = {}): Promise<number> {
    const range = keyRange({ prefix: prefixOf('edge', from, type) })
    return raceSignal((await rowsOf(this.handle, signal)).count(range), signal)
  }
}

async function removal(draft: Draft, from: string, type: string, key: Uint8Array): Promise<Change[]> {
  const cells = (await (await draft.rows()).get(key))?.cells ?? []
  const places = cells.map(({ value }) => ({ key: rowKey(prefixOf('added', from, type) + textOf(value)) }))
  return [...places, { key }]
}

function edgeKey(from: string, type: string, to: string): Uint8Array {
  checkText(to)
  return rowKey(prefixOf('edge', from, type) + to)
}

function prefixOf(order: 'added' | 'edge', from: string, type: string): string {
  checkText(from, type)
  return JSON.stringify([from, type, order])
}

function checkText(...names: string[]): void {
  if (names.some((name) => typeof name !== 'string'))
    throw new InvalidInputError('Both ends of an edge, and its type, must be strings.')
}
