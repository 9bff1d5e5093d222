import { spawnSync } from 'node:child_process'
import { expect, test } from 'vitest'

test('the V8 of this Node knows every flag that keeps the heap small', () => {
  const script = `(await import('${new URL('../../dist/cli/heap.js', import.meta.url).href}')).keepHeapSmall()`
  const ran = spawnSync(process.execPath, ['--input-type=module', '-e', script], { encoding: 'utf8' })
  expect(ran).toMatchObject({ status: 0, stdout: '', stderr: '' })
})
