import { afterEach, expect, test, vi } from 'vitest'
import { replayCommand, simulate } from '../../src/sim/index.ts'
import { FolderWriter } from '../../src/sync/folder-writer.ts'
import { FolderWatch } from '../../src/sync/live/folder-watch.ts'
import { SyncedFolder } from '../../src/sync/live/synced-folder.ts'

afterEach(() => vi.restoreAllMocks())

test.for([8, 29, 38])('history %i of synced folders keeps every promise', async (seed) => {
  const { violations, figures } = await simulate('sync', { seed })
  expect(violations, `Replay it with: ${replayCommand('sync', { seed })} --trace`).toEqual([])
  expect(figures.writes + figures.degradedWrites).toBeGreaterThan(0)
})

/** Each takes one safeguard out. */
const SABOTAGE = {
  'a pull replaces a file that has just been edited': [/is lost/, FolderWriter, 'checkUnchanged', () => {}],
  'an empty mount point is taken for the folder': [/filled an empty mount point/, SyncedFolder, 'checkRoot', () => {}],
  'a new folder is taken to be watched already': [/ends with|is lost/, FolderWatch, 'has', () => true],
}

test.for(Object.keys(SABOTAGE))('the simulator notices when %s', async (rule) => {
  const [complaint, Class, name, body] = SABOTAGE[rule]
  vi.spyOn(Class.prototype, name).mockImplementation(body)
  // Any change to the code shifts the histories, so several may have to be tried.
  let found = ''
  for (const seed of [38, 8, 9, 12, 2, 1, 7, 14]) {
    found ||= (await simulate('sync', { seed })).violations.find((violation) => complaint.test(violation)) ?? ''
  }
  expect(found).toMatch(complaint)
})
