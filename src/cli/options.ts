import { Option } from 'commander'
import { MAX_REPLICAS, WRITE_QUORUM } from '../limits.ts'
import { parseNonEmpty, parseWholeNumber } from './arguments.ts'

/** The options that several commands share. Their names are also those of the control API's parameters. */

export interface ReadFlags {
  space?: string
}

export interface WriteFlags extends ReadFlags {
  minCopies?: number
}

/** An empty one is refused, so that an unset variable cannot send private data to the shared space. */
export function spaceOption(): Option {
  const meaning = "one of your spaces, or anyone's by its token (default: the ring's shared space)"
  return new Option('--space <name|token>', meaning).argParser(parseNonEmpty)
}

const MIN_COPIES_MEANING = `how many hosts must flush the write (default: ${WRITE_QUORUM}, or 1 in a ring of one)`

export function minCopiesOption(meaning = MIN_COPIES_MEANING): Option {
  return new Option('--min-copies <n>', meaning).argParser(parseWholeNumber(1, MAX_REPLICAS))
}

/** For the commands that free a volume's data. On a stale state they could free what a newer one needs. */
export function minCopiesWithProofOption(): Option {
  return minCopiesOption(
    `${MIN_COPIES_MEANING}; this command still needs proof of the volume's state, so a lower number does not help while most hosts are away`,
  )
}

export function allowStaleOption(): Option {
  return new Option(
    '--allow-stale',
    'if too few hosts answer to prove the state current, take the last that can be reached',
  )
}

export function contextOption(): Option {
  const meaning = 'replace only the versions that "kv get --json" gave with this (default: all that can be read now)'
  return new Option('--context <context>', meaning).argParser(parseNonEmpty)
}

export function excludeOption(): Option {
  const meaning = 'leave these names alone on both sides; a pattern as in .gitignore, which can be given again'
  return new Option('--exclude <pattern>', meaning).argParser((text: string, earlier: string[] | undefined) => [
    ...(earlier ?? []),
    parseNonEmpty(text),
  ])
}
