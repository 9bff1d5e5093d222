import { access, constants, realpath, stat, writeFile } from 'node:fs/promises'
import { dirname, resolve } from 'node:path'
import type { CompareInput, Comparison } from '../../sim/index.ts'
import { flushAll } from '../../sync/flush.ts'
import { explained } from '../../system-errors.ts'
import type { Context } from '../context.ts'
import { aligned, note, shownName } from '../output.ts'

/** `sim --compare`: prints the table, and writes the plot. */
export async function runComparison(context: Context, input: CompareInput, plotPath: string): Promise<void> {
  const { compare, plotOf, tableOf } = await import('../../sim/index.ts')
  const plot = resolve(plotPath)
  const cannotWrite = `Cannot write the plot to ${shownName(plot)}`
  const explain = (error: unknown): Promise<never> => Promise.reject(explained(error, cannotWrite))
  // The run takes minutes, so a path that will not do is refused first.
  const present = await stat(plot).catch(() => undefined)
  if (present?.isDirectory() === true) throw new Error(`${cannotWrite}: it is a folder.`)
  await access(present === undefined ? `${dirname(plot)}/.` : plot, constants.W_OK).catch(explain)

  const results: Comparison[] = []
  for await (const result of compare(input)) {
    results.push(result)
    note(`Measured ${result.overlay} with ${result.nodes} hosts.`)
  }
  await context.result({ results, plot }, aligned(tableOf(results)))
  await writeFile(plot, plotOf(results)).catch(explain)
  const written = await realpath(plot)
  await flushAll([written, dirname(written)])
  note(`The plot is in ${shownName(plot)}.`)
}
