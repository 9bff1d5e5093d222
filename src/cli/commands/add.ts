import { lstatSync } from 'node:fs'
import { basename, resolve } from 'node:path'
import type { Command } from 'commander'
import { pipe } from 'it-pipe'
import { quote } from '../../files/path.ts'
import { readTree, surveyTree } from '../../sync/read-tree.ts'
import type { AddHeader } from '../../sync/tree-headers.ts'
import { counted } from '../../words.ts'
import { parseDurationMs, parseNonEmpty } from '../arguments.ts'
import type { Context } from '../context.ts'
import { warnIfDegraded } from '../degraded.ts'
import { withInput } from '../input.ts'
import { minCopiesOption, spaceOption, type WriteFlags } from '../options.ts'
import { note } from '../output.ts'
import { withProgress } from '../progress.ts'

type Parts = Iterable<AddHeader | Uint8Array> | AsyncIterable<AddHeader | Uint8Array>

interface AddFlags extends WriteFlags {
  name?: string
  ttl?: number
}

export function addCommand(program: Command, context: Context): void {
  program
    .command('add')
    .summary('store a file or folder, and print its CID')
    .description(
      'Stores a file or folder, and prints its CID once every reachable holder has its copy. Dotfiles are included. ' +
        'Links are stored, never followed. Permissions and times are not kept. ' +
        'Running an interrupted add again sends only what is missing.',
    )
    .argument('<path>', 'a file or folder, or - for standard input', parseNonEmpty)
    .option('--name <name>', 'what "ls" calls it (default: the file or folder\'s own name)', parseNonEmpty)
    .option('--ttl <duration>', 'remove it after this long, such as 7d, unless it is renewed', parseDurationMs)
    .addOption(spaceOption())
    .addOption(minCopiesOption())
    .action(async (path: string, flags: AddFlags) => {
      const { cid, files, bytes, ...receipt } = await (path === '-'
        ? addInput(context, flags)
        : addPath(context, path, flags))
      await warnIfDegraded(context, receipt)
      await context.result({ cid, files, bytes, ...receipt }, [cid])
    })
}

async function addPath(context: Context, path: string, flags: AddFlags) {
  // Sizing up a large tree takes a while, and would be wasted if there is no node.
  ;(await context.connect()).close()
  const { dataDir, signal } = context
  const { bytes } = await withProgress({ label: 'Looking at', describe: (done) => counted(done, 'file') }, (report) =>
    surveyTree(path, { dataDir, signal, onProgress: (done) => report({ done }) }),
  )
  if (lstatSync(path).isSymbolicLink()) {
    note(
      `warning: ${quote(path)} is a link, so only the link is stored. For its content, add the path that it leads to.`,
    )
  }
  return send(context, readTree(path, note), { name: basename(resolve(path)), ...flags }, { total: bytes })
}

async function addInput(context: Context, flags: AddFlags) {
  async function* parts(input: AsyncIterable<Uint8Array>): AsyncGenerator<AddHeader | Uint8Array> {
    yield { type: 'file', path: '' }
    yield* input
  }
  return withInput(async (input) => send(context, parts(input), flags, { hidden: process.stdin.isTTY }))
}

async function send(
  context: Context,
  parts: Parts,
  { ttl, ...flags }: AddFlags,
  { total, hidden }: { total?: number; hidden?: boolean },
) {
  const sent = { files: 0, bytes: 0 }
  const receipt = await withProgress({ label: 'Adding', hidden }, async (report) => {
    const body = pipe(parts, async function* count(source) {
      for await (const part of source) {
        yield part
        if (part instanceof Uint8Array) sent.bytes += part.length
        else if (part.type === 'file') sent.files++
        report({ done: sent.bytes, total })
      }
    })
    return context.call('add', { params: { ...flags, ttlMs: ttl }, body })
  })
  return { ...receipt, ...sent }
}
