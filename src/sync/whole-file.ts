import { randomUUID } from 'node:crypto'
import { lstatSync } from 'node:fs'
import { open, realpath, rename, rm } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import { InvalidInputError } from '../errors.ts'
import { quote } from '../files/path.ts'
import { explained } from '../system-errors.ts'
import { STAGE_PREFIX } from './entries.ts'
import { flushAll } from './flush.ts'

export type Write = (chunk: Uint8Array) => Promise<void>

/** Writes a file under a hidden name, and gives it its own only once it is whole and flushed. */
export async function writeWholeFile<Result>(
  path: string,
  force: boolean,
  work: (write: Write) => Promise<Result>,
): Promise<Result> {
  const old = lstatSync(path, { throwIfNoEntry: false })
  if (old !== undefined && !(force && old.isFile()))
    throw new InvalidInputError(
      `${quote(path)} exists. ${old.isFile() ? 'Add --force to replace it.' : 'Give the path of a file.'}`,
    )
  const draft = join(dirname(path), STAGE_PREFIX + randomUUID())
  try {
    const file = await open(draft, 'wx')
    const result = await work((chunk) => file.writeFile(chunk)).finally(() => file.close())
    await flushAll([draft])
    await rename(draft, path)
    await flushAll([await realpath(dirname(path))])
    return result
  } catch (error) {
    await rm(draft, { force: true })
    throw explained(error, `Cannot write ${quote(path)}`)
  }
}
