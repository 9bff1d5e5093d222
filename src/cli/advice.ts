import type { Command } from 'commander'
import { lacksCopies } from '../errors.ts'
import { describeFailure } from '../system-errors.ts'
import { isUnavailable } from './exit-status.ts'
import { hasFlag, withFlags } from './option-flags.ts'

/** What went wrong, with the flag that would get past it if the command has one. */
export function describeWithAdvice(error: unknown, command: Command | undefined): string {
  const cause = withFlags(describeFailure(error), command)
  if (command === undefined || !isUnavailable(error)) return cause
  const { allowStale, minCopies } = command.opts<{ allowStale?: boolean; minCopies?: number }>()
  const canLower = hasFlag(command, '--min-copies') && minCopies !== 1

  if (lacksCopies(error)) {
    if (!canLower || cause.includes('--min-copies')) return cause
    return `${cause} To accept fewer copies, ${minCopies === undefined ? 'add --min-copies 1' : 'lower --min-copies'}.`
  }
  if (cause.includes('--allow-stale')) return cause
  if (hasFlag(command, '--allow-stale') && allowStale !== true && minCopies !== 1)
    return `${cause} To take the last state that can be reached, add --allow-stale.`
  // A volume is read before it is written, and --min-copies lets that read go without proof, unless space is to be freed.
  const mayGoUnproven = command.parent?.name() === 'volume' && !['prune', 'rm'].includes(command.name())
  if (canLower && minCopies === undefined && allowStale !== true && mayGoUnproven)
    return `${cause} To go on with the hosts that answer, add --min-copies 1.`
  return cause
}
