import { randomUUID } from 'node:crypto'
import { lstatSync } from 'node:fs'
import { open, realpath, rename, rm } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import type { Command } from 'commander'
import { InvalidInputError } from '../../errors.ts'
import { parseFilePath, quote } from '../../files/path.ts'
import { STAGE_PREFIX } from '../../sync/index.ts'
import { parseNonEmpty, parseRingPath } from '../arguments.ts'
import type { Context } from '../context.ts'
import { explained } from '../failure.ts'
import { flushAll } from '../flush.ts'
import { spaceOption, type ReadFlags } from '../options.ts'
import { print } from '../output.ts'
import { withProgress } from '../progress.ts'

type Write = (chunk: Uint8Array) => Promise<void>

export function exportCommand(program: Command, context: Context): void {
  program
    .command('export')
    .summary('write a stored file or folder as a CAR file')
    .description('Writes every block under a CID as a CAR file, which "import" and IPFS can read.')
    .argument('<cid[/path]>', 'what to export', parseRingPath)
    .option('-o, --output <path>', 'where to write it, once it is whole (default: standard output)', parseNonEmpty)
    .option('-f, --force', 'replace a file at that path')
    .addOption(spaceOption())
    .action(
      async (
        given: string,
        { output = '-', force = false, space }: ReadFlags & { output?: string; force?: boolean },
      ) => {
        const { root, names } = parseFilePath(given)
        const params = { cid: root.toString(), path: names.join('/'), space }
        let bytes = 0
        const receive = (write: Write) =>
          withProgress({ label: 'Exporting', hidden: output === '-' }, (report) => {
            async function onItem(chunk: Uint8Array): Promise<void> {
              await write(chunk)
              report({ done: (bytes += chunk.length) })
            }
            return context.call('carExport', { params, onItem })
          })

        if (output !== '-')
          return context.result({ ...(await intoFile(output, force, receive)), path: output, bytes }, [])
        if (process.stdout.isTTY)
          throw new InvalidInputError('A CAR is not text. Give -o FILE, or redirect the output.')
        await receive(print)
      },
    )
}

async function intoFile<Result>(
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
