import { fstatSync, lstatSync } from 'node:fs'
import type { Command } from 'commander'
import { pipe } from 'it-pipe'
import { InvalidInputError } from '../../errors.ts'
import { quote } from '../../files/path.ts'
import type { AddHeader } from '../../http/routes/add.ts'
import { parseNonEmpty } from '../arguments.ts'
import type { Context } from '../context.ts'
import { counted, note } from '../output.ts'
import { withProgress } from '../progress.ts'
import { readTree, surveyTree } from '../read-tree.ts'

type Parts = Iterable<AddHeader | Uint8Array> | AsyncIterable<AddHeader | Uint8Array>

export function addCommand(program: Command, context: Context): void {
  program
    .command('add')
    .summary('store a file or folder, and print its CID')
    .description(
      'Stores a file or folder, and prints its CID once every reachable holder has its copy. Dotfiles are included. ' +
        'Links are stored, never followed. Permissions and times are not kept.',
    )
    .argument('<path>', 'a file or folder, or - for standard input', parseNonEmpty)
    .action(async (path: string) => {
      const { cid, copies, degraded, files, bytes } = await (path === '-' ? addInput(context) : addPath(context, path))
      if (degraded) note(await degradedWarning(context, copies))
      await context.result({ cid, files, bytes, copies, degraded }, [cid])
    })
}

async function degradedWarning(context: Context, copies: number): Promise<string> {
  // The add has succeeded, and its CID has to be printed whatever becomes of this call.
  const status = await context.call('status').catch(() => undefined)
  if (status?.members === 1 && !status.cutOff) {
    return 'warning: The ring has one live host, so there is only one copy. More are made as hosts join.'
  }
  return (
    `warning: Too few of the usual hosts could be reached. There ${copies === 1 ? 'is' : 'are'} at least ` +
    `${counted(copies, 'copy', 'copies')}, but other nodes may not find this until the ring has repaired itself.`
  )
}

async function addPath(context: Context, path: string) {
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
  return send(context, readTree(path), { total: bytes })
}

async function addInput(context: Context) {
  if (fstatSync(0).isDirectory()) throw new InvalidInputError('Standard input is a folder. Give its path instead of -.')
  if (process.stdin.isTTY) note('Reading from the terminal. End with Ctrl-D.')
  async function* parts(): AsyncGenerator<AddHeader | Uint8Array> {
    yield { type: 'file', path: '' }
    yield* process.stdin as AsyncIterable<Uint8Array>
  }
  try {
    return await send(context, parts(), { hidden: process.stdin.isTTY })
  } finally {
    // After a failure, an input that stays open would keep the process alive.
    process.stdin.destroy()
  }
}

async function send(context: Context, parts: Parts, { total, hidden }: { total?: number; hidden?: boolean }) {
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
    return context.call('add', { body })
  })
  return { ...receipt, ...sent }
}
