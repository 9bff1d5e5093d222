import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { IndexFile } from '../../src/storage/disk/index-file.ts'
import { entryOf, keyOf, LARGE, openOnDisk, scratchFolder } from './fixtures.js'
import { pagesByKind, pagesOf, zeroPage } from './pages.js'

/** A stopped store with one body in a file. */
async function storeWithFile(labels) {
  const dataDir = await scratchFolder()
  const engine = await openOnDisk(dataDir)
  await engine.put(keyOf(0), entryOf(0, LARGE), labels)
  await engine.close()
  return dataDir
}

function openIndex(dataDir) {
  const index = new IndexFile({ dataDir, storeDir: join(dataDir, 'store'), uncopiedValues: [] })
  onTestFinished(() => index.close())
  return index
}

test('a rebuild keeps an entry that was committed in the same batch as met the damage', async () => {
  const index = openIndex(await storeWithFile([]))
  // The main thread asks for the rebuild before it has dealt with the answer to that put.
  const rebuilt = index.rebuild('it is a test', { unsettled: [0], nextNumber: 1 })
  expect([index.tables.has(keyOf(0)), rebuilt.entriesLost]).toEqual([true, false])
})

test('a body whose entry is lost gets all of its labels back or none, since each may be the pin that keeps it', async () => {
  const labels = Array.from({ length: 200 }, (_, seed) => keyOf(seed))
  const recovered = async (alsoDamaged) => {
    const dataDir = await storeWithFile(labels)
    for (const page of [pagesByKind(dataDir).get('entries leaf'), ...alsoDamaged(dataDir)]) zeroPage(dataDir, page)
    const strays = openIndex(dataDir).tables.strays.first()
    return strays.find(({ key }) => key === keyOf(0)).labels
  }
  expect(await recovered(() => [])).toEqual(labels.toSorted((a, b) => (a < b ? -1 : 1)))
  expect(await recovered((dataDir) => pagesOf(dataDir, 'places', 'leaf').slice(-1))).toEqual([])
})
