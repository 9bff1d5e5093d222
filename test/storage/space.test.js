import { execFileSync } from 'node:child_process'
import { expect, test } from 'vitest'
import { diskSpace, unitBytes } from '../../src/storage/disk/space.ts'
import { scratchFolder } from './fixtures.js'

test('a disk is as large as df says, even where its best write is 256 blocks and Node gives no frsize', async () => {
  const folder = await scratchFolder()
  const [, totalKiB] = /\n.*?\s(\d+)\s+\d+\s+\d+\s+\d+%/.exec(execFileSync('df', ['-Pk', folder], { encoding: 'utf8' }))
  expect(Math.ceil(diskSpace(folder).totalBytes / 1024)).toBe(Number(totalKiB))
  expect(unitBytes({ bsize: 2 ** 20, frsize: 4096 }, folder)).toBe(4096)
  // Only Linux has two sizes of block.
  expect(unitBytes({ bsize: 2 ** 20 }, folder) < 2 ** 20).toBe(process.platform === 'linux')
})
