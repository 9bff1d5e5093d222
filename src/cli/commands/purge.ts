import type { Command } from 'commander'
import type { HostRef, Purged, UserInfo } from '../../index.ts'
import { counted } from '../../words.ts'
import { parseNonEmpty } from '../arguments.ts'
import type { Context } from '../context.ts'
import { note, shownName, shownSize } from '../output.ts'
import { confirm } from './volume/confirm.ts'

const MAX_HOSTS_SHOWN = 3

export function purgeCommand(program: Command, context: Context): void {
  program
    .command('purge')
    .summary('remove what an expelled or departed user stored')
    .description(
      'Removes all the spaces and volumes of a user who has no host in the ring. It takes an admin, and first shows ' +
        'their size and asks. They take no more writes, and are deleted when the trash period is over, never sooner.',
    )
    .argument('<user>', 'the key that "usage" shows, or the name or peer id of a host that the user had', parseNonEmpty)
    .option('-y, --yes', 'do not ask')
    .option('--undo', 'take a purge back; within the trash period, nothing is lost')
    .action(async (given: string, { yes = false, undo = false }: { yes?: boolean; undo?: boolean }) => {
      await (undo ? takeBack(context, given) : purge(context, given, yes))
    })
}

async function purge(context: Context, given: string, yes: boolean): Promise<void> {
  const plan = await context.call('purge', { params: { user: given, dryRun: true } })
  if (!yes && !plan.purged) {
    const caution = plan.state === 'client' ? ' That user has never had a host, and may still be using the ring.' : ''
    await confirm(context, `This deletes all that the user ${shownUser(plan)} stores: ${sizeOf(plan)}.${caution}`)
  }
  // By its key, since a name could come to mean another user while the question is open.
  const result = plan.purged ? plan : await context.call('purge', { params: { user: plan.user } })
  if (!plan.purged) warnOfUnheard(result.unheard)
  await context.result(result, [
    `The user ${shownUser(result)}: ${sizeOf(result)}.`,
    `Hosts free that when the trash period is over. Until then, "ringstore purge --undo ${result.user.slice(0, 16)}" takes it back.`,
  ])
}

async function takeBack(context: Context, given: string): Promise<void> {
  const result = await context.call('unpurge', { params: { user: given } })
  warnOfUnheard(result.unheard)
  await context.result(result, [
    `The user ${shownUser(result)} is no longer purged. If the trash period was not over, nothing has been lost.`,
  ])
}

/** Such as `3fa9c1d27b004e11 (laptop, expelled)`. */
export function shownUser({ user, hosts, state, purged }: UserInfo): string {
  const names = [...new Set(hosts.flatMap(({ name }) => name ?? []))].slice(0, MAX_HOSTS_SHOWN).map(shownName)
  return `${user.slice(0, 16)} (${[...names, state, ...(purged ? ['purged'] : [])].join(', ')})`
}

function sizeOf({ spaces, bytes, complete }: Purged): string {
  return `${complete ? '' : 'at least '}${shownSize(bytes)} in ${counted(spaces, 'space')}`
}

function warnOfUnheard({ length }: HostRef[]): void {
  if (length > 0)
    note(`warning: ${counted(length, 'host')} could not be told. Keep this node running until they are back.`)
}
