import type { Command } from 'commander'
import { NotFoundError } from '../../../errors.ts'
import { quote } from '../../../files/path.ts'
import { counted } from '../../../words.ts'
import { parseNonEmpty } from '../../arguments.ts'
import type { Context } from '../../context.ts'
import { minCopiesOption } from '../../options.ts'
import { confirm } from '../volume/confirm.ts'

const UNDELETE_ADVICE = '"ringstore space undelete" brings the data back until the hosts empty their trash.'

export function rmCommand(parent: Command, context: Context): void {
  parent
    .command('rm')
    .summary("delete a space of yours, or take someone else's off your list")
    .description(
      "Deletes a space that you made, with all that is in it, and revokes its tokens. Someone else's is only taken " +
        `off your list. ${UNDELETE_ADVICE}`,
    )
    .argument('<name>', 'the space', parseNonEmpty)
    .option('-y, --yes', 'do not ask')
    .addOption(minCopiesOption())
    .action(async (space: string, { yes = false, minCopies }: { yes?: boolean; minCopies?: number }) => {
      if (!yes && (await context.call('spaceOwnership', { params: { space } })).own) {
        const loss = `This deletes ${quote(space)} and all that is in it, for everyone, and revokes its tokens.`
        await confirm(context, `${loss} ${UNDELETE_ADVICE}`, 'Delete it?')
      }
      const result = await context.call('spaceRemove', { params: { space, minCopies } })
      await context.result(result, [
        result.freed
          ? `Deleted ${quote(space)}. ${UNDELETE_ADVICE}`
          : `Took ${quote(space)} off your list. Its owner still has it.`,
      ])
    })
}

export function undeleteCommand(parent: Command, context: Context): void {
  parent
    .command('undelete')
    .summary('bring back a removed space')
    .description(
      "Brings back a space of yours that was removed, within the hosts' trash period. Its tokens stay revoked.",
    )
    .argument('<name>', 'the name that the space had', parseNonEmpty)
    .option('--as <name>', 'bring it back under this name', parseNonEmpty)
    .addOption(minCopiesOption())
    .action(async (space: string, flags: { as?: string; minCopies?: number }) => {
      const result = await context.call('spaceUndelete', { params: { space, ...flags } })
      const { records, tables, pins, lost } = result
      const contents = `${counted(records, 'record')}, ${counted(tables, 'table')} and ${counted(pins, 'pin')}`
      await context.result(result, [
        `Brought back ${quote(flags.as ?? space)}, with ${contents}. Any tokens that it had stay revoked.`,
      ])
      if (lost > 0) throw new NotFoundError(`${lost} more cannot be brought back, since hosts no longer have them.`)
    })
}
