import type { Command } from 'commander'
import type { SpaceInfo } from '../../../index.ts'
import type { Context } from '../../context.ts'
import { note } from '../../output.ts'
import { spaceLines } from '../../space-lines.ts'

export function lsCommand(parent: Command, context: Context): void {
  parent
    .command('ls')
    .alias('list')
    .summary('list your spaces')
    .description('Lists the spaces that you have created or opened, on any of your devices.')
    .action(async () => {
      const spaces: SpaceInfo[] = []
      await context.call('spaceList', { onItem: (space) => void spaces.push(space) }).catch(async (error: unknown) => {
        if (spaces.length > 0) await context.result(spaces, spaceLines(spaces))
        throw error
      })
      if (spaces.length === 0 && !context.json) {
        note(
          'You have no spaces. Make one with "ringstore space create", or bring yours back with "ringstore recover".',
        )
      }
      await context.result(spaces, spaceLines(spaces))
    })
}
