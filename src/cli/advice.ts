import type { Command } from 'commander'
import { lacksCopies } from '../errors.ts'
import { describeFailure } from '../system-errors.ts'
import { isUnavailable } from './exit-status.ts'

/** What went wrong, with the flag that would get past it if the command has one. */
export function describeWithAdvice(error: unknown, command: Command | undefined): string {
  const cause = describeFailure(error)
  if (command === undefined || !isUnavailable(error)) return cause
  const has = (flag: string): boolean => command.options.some(({ long }) => long === flag)
  const { allowStale, minCopies } = command.opts<{ allowStale?: boolean; minCopies?: number }>()
  const canLower = has('--min-copies') && minCopies !== 1

  if (lacksCopies(error)) {
    if (!canLower) return cause
    return `${cause} To accept fewer copies, ${minCopies === undefined ? 'add --min-copies 1' : 'lower --min-copies'}.`
  }
  if (has('--allow-stale') && allowStale !== true && minCopies !== 1)
    return `${cause} To take the last state that can be reached, add --allow-stale.`
  // A volume is read before it is written, and --min-copies lets that read go without proof, unless space is to be freed.
  const mayGoBlind = command.parent?.name() === 'volume' && !['prune', 'rm'].includes(command.name())
  if (canLower && minCopies === undefined && allowStale !== true && mayGoBlind)
    return `${cause} To go on with the hosts that answer, add --min-copies 1.`
  return cause
}
