import { cpSync, readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { buffer, text } from 'node:stream/consumers'
import { expect, onTestFinished, test } from 'vitest'
import { LARGE, ROWS } from '../fixtures/content.js'
import { node } from '../support/nodes.js'
import { Workspace } from '../support/processes.js'

const FIXTURES = join(import.meta.dirname, '../fixtures')
const FORMATS = readdirSync(FIXTURES).filter((name) => name.startsWith('format-'))

test.for(FORMATS)('a data folder of %s opens whole, and a new member can take over all of it', async (format) => {
  const known = JSON.parse(readFileSync(join(FIXTURES, format, 'known.json'), 'utf8'))
  const workspace = new Workspace()
  onTestFinished(() => workspace.close())
  const old = workspace.folder()
  cpSync(join(FIXTURES, format, 'data'), old.dataDir, { recursive: true })
  await old.start()
  const { peerId, ring } = known
  // A device of format 1 adds one record, which puts it on its user's list.
  const entries = known.entries + (format === 'format-1' ? 1 : 0)
  await expect.poll(() => old.status()).toMatchObject({ entries })
  expect(await old.status()).toMatchObject({
    peerId,
    ring,
    replicas: 2,
    capacityBytes: 1e9,
    zones: { own: 'attic' },
  })
  expect(await old.text('secret')).toBe(known.secret)
  expect(await old.json('s3', 'credentials')).toMatchObject({ accessKeyId: known.accessKeyId })

  const guest = await node({ invite: known.guestInvite, bootstrap: (await old.status()).addresses, listen: [] })
  const diary = await guest.spaces.open(known.diaryToken)
  expect(await diary.records.get('today', { codec: 'text' })).toMatchObject({ value: 'private words' })
  expect(await text(diary.files.cat(known.privateFile))).toBe('a private file')

  const heir = await node({ dataDir: workspace.path('heir'), invite: await old.text('invite'), secret: known.secret })
  await old.text('leave')
  await expect.poll(() => heir.status()).toMatchObject({ entries: entries + 1 })
  expect(await heir.invites.list()).toEqual(
    expect.arrayContaining([
      expect.objectContaining({ name: 'site', quotaBytes: 1e6 }),
      expect.objectContaining({ name: 'former', state: 'revoked' }),
    ]),
  )

  expect(await heir.pins.list()).toContainEqual(expect.objectContaining({ name: 'tree', state: 'kept' }))
  expect(await Array.fromAsync(heir.files.ls(known.tree))).toMatchObject([
    { name: 'empty', type: 'folder' },
    { name: 'large.bin' },
    { name: 'link', target: 'large.bin' },
    { name: '日本語.txt', sizeBytes: 5 },
  ])
  expect((await buffer(heir.files.cat(`${known.tree}/large.bin`))).equals(LARGE)).toBe(true)

  const { versions } = await heir.records.get('colour', { codec: 'text' })
  expect(versions.map(({ value }) => value).sort()).toEqual(['blue', 'red'])
  expect(await heir.records.get('deleted')).toBeUndefined()
  const rows = await Array.fromAsync((await heir.tables.open('scores', { codec: 'json' })).range())
  expect(rows.map(({ key, value }) => [key, value])).toEqual(ROWS)
  if (format === 'format-1')
    expect((await (await heir.tables.open('scores')).getVersions(ROWS[0][0]))[0]).not.toHaveProperty('author')
  expect(await (await heir.tables.openList('log', { codec: 'text' })).slice()).toEqual(['first'])
  expect(await (await heir.tables.openGraph('friends')).has('a', 'knows', 'b')).toBe(true)

  // In format 1 a volume lives in the space of its name.
  const spaces = format === 'format-1' ? ['diary', 'work'] : ['diary']
  expect((await heir.spaces.list()).map(({ name }) => name)).toEqual(spaces)
  expect((await heir.volumes.list()).map(({ name }) => name)).toEqual(['work'])
  const volume = await heir.volumes.open('work')
  expect(await volume.readFile('notes/plan.txt', 'utf8')).toBe('second draft')
  expect(await volume.stat('notes/plan.txt')).toMatchObject({ mode: 0o750, mtimeMs: 1_000_000, metadata: { by: 'me' } })
  expect(LARGE.subarray(0, 10_000).equals(await volume.readFile('medium.bin'))).toBe(true)
  const [, , firstDraft] = await Array.fromAsync(await volume.log())
  await volume.restore(firstDraft.id)
  expect(await volume.readFile('notes/plan.txt', 'utf8')).toBe('first draft')
})
