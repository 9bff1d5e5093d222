import { execFile } from 'node:child_process'
import { cpSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { expect, test } from 'vitest'
import { filesWith } from '../storage/traces.js'
import { openDisk } from './support/namespaces.js'
import { openWorkspace } from './support/rings.js'

const DISK_BYTES = 24 * 2 ** 20

test('a secret is shredded on a disk that has no byte free', async () => {
  const { path, launcher, outsidePath } = await openDisk(openWorkspace().path('disk'), DISK_BYTES)
  cpSync(join(import.meta.dirname, '../fixtures/format-1/data'), join(outsidePath, 'node'), { recursive: true })
  const script = join(outsidePath, 'shred.mjs')
  writeFileSync(
    script,
    `import { writeFileSync } from 'node:fs'
     import { openDiskEngine } from '${new URL('../../dist/storage/disk-engine.js', import.meta.url)}'
     const engine = await openDiskEngine('${path}/node')
     const secret = await engine.getMeta('secret')
     try { writeFileSync('${path}/ballast', Buffer.alloc(${DISK_BYTES})) } catch (error) { console.log(error.code) }
     await engine.shredMeta('secret')
     console.log(Buffer.from(secret).toString('hex'), await engine.getMeta('secret'))
     process.exit()`,
  )
  const { stdout } = await promisify(execFile)(launcher[0], [
    ...launcher.slice(1),
    process.execPath,
    `${path}/shred.mjs`,
  ])
  const [filled, secret, after] = stdout.trim().split(/\s/)
  expect([filled, secret.length, after]).toEqual(['ENOSPC', 64, 'undefined'])
  expect(filesWith(join(outsidePath, 'node'), Buffer.from(secret, 'hex'))).toEqual([])
})
