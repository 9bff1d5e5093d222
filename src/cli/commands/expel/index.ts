import type { Command } from 'commander'
import { NotAuthorizedError } from '../../../errors.ts'
import type { Expelled } from '../../../index.ts'
import { parseNonEmpty, parseSince } from '../../arguments.ts'
import type { Context } from '../../context.ts'
import { isInteractive } from '../../input.ts'
import { note } from '../../output.ts'
import { ringTimeOf } from '../../ring-time.ts'
import { addSecretFlag, secretIfWanted } from '../../secret-flag.ts'
import { confirm } from '../volume/confirm.ts'
import { outcomeLines, previewLines } from './report.ts'

interface Flags {
  since?: string
  keep?: string[]
  secret?: boolean
  dryRun?: boolean
  yes?: boolean
}

type Params = Record<string, string | number | boolean | undefined>

export function expelCommand(program: Command, context: Context): void {
  const command = program
    .command('expel')
    .summary('shut a stolen device, or a member, out for good')
    .description(
      'Shuts a member, or one of your own devices, out for good. It need not be running. Anyone can expel their own ' +
        'devices, and an admin any member. It first shows what would happen, and asks.',
    )
    .argument('<peer|name>', 'its name or id, as "members" or "devices" shows it', parseNonEmpty)
  addSecretFlag(command, 'so that the device cannot undo this')
    .option(
      '--since <time>',
      'when it was stolen, such as "2026-12-31 14:30" or 2d: undo whom it has let in or expelled since',
      parseSince,
    )
    .option(
      '--keep <id>',
      'an invite or token that it made, or a host that it let in, to keep; can be repeated',
      collect,
    )
    .option('--dry-run', 'only show what would happen')
    .option('-y, --yes', 'do not ask')
    .action(async (target: string, { keep, dryRun = false, yes = false, ...flags }: Flags) => {
      const since = flags.since === undefined ? undefined : await ringTimeOf(context, flags.since)
      const secret = await secretIfWanted(context, flags.secret)
      const params = { target, secret, sinceMs: since, keep: keep?.join('\n') }
      if (dryRun) {
        const preview = await expel(context, { ...params, dryRun })
        return context.result(preview, previewLines(preview, since))
      }
      if (await isShutOut(context)) await refuseIfOutranked(context, params)
      if (!yes) {
        const preview = await expel(context, { ...params, dryRun: true })
        for (const line of [...previewLines(preview, since), '']) note(line)
        const warning = isInteractive() ? 'It cannot be let back in.' : 'Nothing was changed.'
        await confirm(context, warning, 'Expel it?', 'Nothing was changed.')
      }
      const result = await expel(context, params)
      if (result.unheard.length > 0 && (await isShutOut(context))) {
        throw new NotAuthorizedError(
          "This node is shut out of the ring itself, and hosts have not taken its word. Run this again with --secret, or on an admin's device.",
        )
      }
      await context.result(result, outcomeLines(result, since, yes))
    })
}

async function isShutOut(context: Context): Promise<boolean> {
  return (await context.call('status')).offRoster !== undefined
}

/** Nobody should read a preview and agree to it, only to learn that it cannot work. */
async function refuseIfOutranked(context: Context, params: Params): Promise<void> {
  if (!(await expel(context, { ...params, dryRun: true })).canStrikeBack) return
  throw new NotAuthorizedError(
    'This node has been shut out, and that device is older, so only your recovery secret can overrule it. Add --secret.',
  )
}

async function expel(context: Context, params: Params): Promise<Expelled> {
  const lists: Pick<Expelled, 'letIn' | 'invites' | 'shares'> = { letIn: [], invites: [], shares: [] }
  const rest = await context.call('expel', {
    params,
    onItem({ letIn = [], invites = [], shares = [] }) {
      lists.letIn.push(...letIn)
      lists.invites.push(...invites)
      lists.shares.push(...shares)
    },
  })
  return { ...rest, ...lists }
}

function collect(text: string, earlier: string[] = []): string[] {
  return [...earlier, parseNonEmpty(text.trim())]
}
