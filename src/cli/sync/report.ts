import type { Context } from '../context.ts'
import { counted, note, shownName, shownSize } from '../output.ts'

/** What a push or pull has done, or with `--dry-run` would do. */
export class Report {
  /** Files and links that were sent or written, and their size. */
  files = 0
  bytes = 0
  deleted = 0
  readonly conflicts: { path: string; copy?: string }[] = []
  readonly failed: { path: string; message: string }[] = []
  /** Only a dry run lists these. */
  readonly changes: { action: string; path: string }[] = []

  fail(path: string, message: string): void {
    this.failed.push({ path, message })
    note(`error: ${message}`)
  }

  /** Prints the result, and then fails if anything did not go through. */
  async finish(context: Context, verb: 'push' | 'pull', dryRun: boolean): Promise<void> {
    const { files, bytes, deleted, conflicts, failed, changes } = this
    const moved = `${counted(files, 'file')} (${shownSize(bytes)})`
    const did = { push: 'Pushed', pull: 'Pulled' }[verb]
    const deletions =
      deleted === 0 ? '' : `, and ${dryRun ? 'delete' : 'deleted'} ${counted(deleted, 'entry', 'entries')}`
    await context.result({ files, bytes, deleted, conflicts, failed, ...(dryRun && { changes }) }, [
      ...changes.map(({ action, path }) => `${action.padEnd(8)}  ${shownName(path)}`),
      `${dryRun ? `Would ${verb}` : did} ${moved}${deletions}.`,
    ])
    const does = dryRun ? 'would' : 'did'
    if (failed.length > 0)
      throw new Error(`${counted(failed.length, 'path')} ${does} not go through. The rest ${does}.`)
  }
}
