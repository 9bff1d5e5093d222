import { InvalidInputError } from '../../../errors.ts'
import { unquoted } from '../../arguments.ts'
import type { Context } from '../../context.ts'
import { ask, isInteractive } from '../../input.ts'

/** Throws unless someone at a terminal agrees to the loss. */
export async function confirm(
  { signal }: Context,
  warning: string,
  question = 'Go ahead?',
  refusal = 'Nothing was deleted.',
): Promise<void> {
  if (!isInteractive()) throw new InvalidInputError(`${warning} Add --yes to go ahead.`)
  const answer = await ask(`${warning} ${question} [y/N] `, { signal })
  if (!/^y(es)?$/i.test(unquoted(answer ?? ''))) throw new InvalidInputError(refusal)
}
