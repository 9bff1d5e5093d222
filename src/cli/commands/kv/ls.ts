import type { Command } from 'commander'
import type { ListPart } from '../../../control/routes/records.ts'
import { TooLargeError } from '../../../errors.ts'
import { MiB } from '../../../limits.ts'
import { counted } from '../../../words.ts'
import type { Context } from '../../context.ts'
import { isUnavailable } from '../../exit-status.ts'
import { ListPrinter } from '../../list-printer.ts'
import { allowStaleOption, spaceOption, type ReadFlags } from '../../options.ts'
import { shownName, shownSize } from '../../output.ts'
import { warnIfStale } from '../../stale.ts'

type Entry = Extract<ListPart, { key: string }>

/** A private space's keys come in no order, and are sorted in memory. These keep that to a few hundred MiB. */
const MAX_SORTED_KEYS = 1_000_000
const MAX_SORTED_BYTES = 64 * MiB

export function lsCommand(parent: Command, context: Context): void {
  parent
    .command('ls')
    .alias('list')
    .summary('list keys')
    .description(
      'Lists the keys that have a value, in the order of their bytes. ' +
        'If some could be on hosts that did not answer, it prints those that it found, and the exit status is 4.',
    )
    .argument('[prefix]', 'only the keys that begin with this')
    .addOption(spaceOption())
    .addOption(allowStaleOption())
    .action(async (prefix: string | undefined, { space, allowStale }: ReadFlags & { allowStale?: boolean }) => {
      const listing = new ListPrinter<Entry>(context, ({ key }) => shownName(key))
      const unsorted = new Sorter()
      let sorted = false
      let shortfall: unknown
      try {
        await context.call('recordList', {
          params: { prefix, space },
          onItem: async (part) => {
            if ('sorted' in part) sorted = part.sorted
            else if (sorted) await listing.add(part)
            else unsorted.add(part)
          },
        })
      } catch (error) {
        if (!isUnavailable(error)) throw error
        shortfall = error
      }
      for (const entry of unsorted.inOrder()) await listing.add(entry)
      await listing.end()
      if (shortfall !== undefined && allowStale !== true) throw shortfall
      warnIfStale(shortfall !== undefined)
    })
}

class Sorter {
  private readonly entries: Array<{ entry: Entry; bytes: string }> = []
  private keyBytes = 0

  add(entry: Entry): void {
    // With one character for each byte, strings compare as their UTF-8 does.
    const bytes = Buffer.from(entry.key).toString('latin1')
    this.keyBytes += bytes.length
    if (this.entries.push({ entry, bytes }) <= MAX_SORTED_KEYS && this.keyBytes <= MAX_SORTED_BYTES) return
    throw new TooLargeError(
      `A private space's list may have ${counted(MAX_SORTED_KEYS, 'key')} and ${shownSize(MAX_SORTED_BYTES)} of them. Give a longer prefix.`,
    )
  }

  inOrder(): Entry[] {
    return this.entries.sort((a, b) => (a.bytes < b.bytes ? -1 : 1)).map(({ entry }) => entry)
  }
}
