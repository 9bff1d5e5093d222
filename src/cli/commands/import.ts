import { createReadStream } from 'node:fs'
import { stat } from 'node:fs/promises'
import { basename } from 'node:path'
import type { Command } from 'commander'
import { pipe } from 'it-pipe'
import { MAX_CHUNK_BYTES } from '../../control/limits.ts'
import { InvalidInputError } from '../../errors.ts'
import { quote } from '../../files/path.ts'
import { parseDurationMs, parseNonEmpty } from '../arguments.ts'
import type { Context } from '../context.ts'
import { warnIfDegraded } from '../degraded.ts'
import { withInput } from '../input.ts'
import { minCopiesOption, spaceOption, type WriteFlags } from '../options.ts'
import { withProgress } from '../progress.ts'

interface ImportFlags extends WriteFlags {
  name?: string
  ttl?: number
  partial?: boolean
}

export function importCommand(program: Command, context: Context): void {
  program
    .command('import')
    .summary('store the blocks of a CAR file, and print its roots')
    .description(
      'Stores the blocks of a CAR file, each checked against its hash, and prints its roots. One pin keeps them all.',
    )
    .argument('<file>', 'a CAR of version 1 or 2, or - for standard input', parseNonEmpty)
    .option('--name <name>', 'what "ls" calls it (default: the file\'s own name)', parseNonEmpty)
    .option('--ttl <duration>', 'remove it after this long, such as 7d, unless it is renewed', parseDurationMs)
    .option('--partial', 'accept a CAR that lacks blocks that it links to')
    .addOption(spaceOption())
    .addOption(minCopiesOption())
    .action(async (path: string, flags: ImportFlags) => {
      const result = await (path === '-'
        ? withInput((input) => send(context, input, flags))
        : sendFile(context, path, flags))
      await warnIfDegraded(context, result)
      await context.result(result, result.roots)
    })
}

async function sendFile(context: Context, path: string, flags: ImportFlags) {
  const found = await stat(path)
  if (found.isDirectory()) throw new InvalidInputError(`${quote(path)} is a folder. To store one, use "add".`)
  async function* chunks(): AsyncGenerator<Uint8Array> {
    yield* createReadStream(path, { highWaterMark: MAX_CHUNK_BYTES })
  }
  return send(context, chunks(), { name: basename(path), ...flags }, found.size)
}

function send(context: Context, chunks: AsyncIterable<Uint8Array>, { ttl, ...flags }: ImportFlags, total?: number) {
  return withProgress({ label: 'Importing' }, (report) => {
    async function* reported(source: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
      let done = 0
      for await (const chunk of source) {
        yield chunk
        report({ done: (done += chunk.length), total })
      }
    }
    return context.call('carImport', { params: { ...flags, ttlMs: ttl }, body: pipe(chunks, reported) })
  })
}
