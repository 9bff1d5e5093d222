// The storage under the provider, on simulated hosts: it has to lose no edit whatever the network does.
import { expect, test } from 'vitest'
import * as Y from 'yjs'
import { codecOf } from '../../src/records/codecs.ts'
import { createRecords } from '../../src/records/records.ts'
import { worldFor } from '../../src/sim/scenarios/input.ts'
import { openTable } from '../../src/sim/scenarios/tables.ts'
import { OpenTable } from '../../src/tables/table.ts'
import { COMPACT_AT_UPDATES } from '../../src/yjs/limits.ts'
import { StoredDoc } from '../../src/yjs/stored-doc.ts'
import { applyAll, merge } from '../../src/yjs/updates.ts'

function openDoc(machine) {
  const table = new OpenTable({ store: openTable(machine) }, codecOf({}))
  const space = { records: createRecords(machine.process.withStore), tables: { open: async () => table } }
  const [doc, unsaved] = [new Y.Doc(), []]
  const stored = new StoredDoc(space, 'doc', doc, { onUpdates: (all) => applyAll(doc, all, stored), onError() {} })
  doc.on('update', (update, origin) => origin === stored || unsaved.push(update))
  return { machine, table, stored, unsaved, words: doc.getArray() }
}

test('saved edits survive partitions, reloads and racing compactions', async () => {
  const { world } = worldFor({ seed: 1, nodes: 6, positions: 1 }, { repairDelayMs: 3_600_000 })
  const { timeline, network, machines } = world
  await world.populate(6)
  const finish = (work) => timeline.finish(work, 600_000)
  const away = new Set(machines.slice(4).map(({ host }) => host))
  const writers = [0, 2, 5].map((index) => openDoc(machines[index]))
  const kept = new Set()

  async function edit(writer, name) {
    const { stored, unsaved, words } = writer
    await stored.load().catch(() => {})
    if (words.length > 0 && timeline.random() < 0.3) {
      const place = Math.floor(timeline.random() * words.length)
      kept.delete(words.get(place))
      words.delete(place)
    }
    const word = name.padEnd(timeline.pick([10, 1500, 5000]))
    words.push([word])
    kept.add(word)
    await stored.add(merge(unsaved))
    unsaved.length = 0
  }

  for (let round = 0; round < 45; round++) {
    const isSplit = round % 15 >= 5 && round % 15 < 10
    network.blocked = (from, to) => isSplit && away.has(from) !== away.has(to)
    if (round % 15 === 10) await timeline.run(60_000)
    const work = writers.map((writer, index) => edit(writer, `${round}.${index}`))
    await finish(round % 15 === 14 ? Promise.all(work) : Promise.allSettled(work))
    const index = round % writers.length
    if (round % 4 === 0 && writers[index].unsaved.length === 0) writers[index] = openDoc(writers[index].machine)
  }

  const reader = openDoc(machines[1])
  await finish(reader.stored.load())
  expect(new Set(reader.words.toArray())).toEqual(kept)
  expect(await finish(reader.table.count())).toBeLessThan(COMPACT_AT_UPDATES + writers.length)
})
