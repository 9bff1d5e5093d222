import type { Command } from 'commander'
import { MAX_REPLICAS } from '../../limits.ts'
import { counted } from '../../words.ts'
import { parseWholeNumber } from '../arguments.ts'
import type { Context } from '../context.ts'
import { note } from '../output.ts'
import { addSecretFlag, secretIfWanted } from '../secret-flag.ts'

export function replicasCommand(program: Command, context: Context): void {
  const command = program
    .command('replicas')
    .summary('show or change how many copies the ring keeps')
    .description(
      'Prints how many copies the ring keeps. With a number, an admin changes that, and the copies follow in the ' +
        'background. Lowering it takes the recovery secret.',
    )
    .argument('[n]', `the new number, from 1 to ${MAX_REPLICAS}`, parseWholeNumber(1, MAX_REPLICAS))
  addSecretFlag(command, 'to lower the number').action(
    async (wanted: number | undefined, flags: { secret?: boolean }) => {
      if (wanted !== undefined) {
        const secret = await secretIfWanted(context, flags.secret)
        await context.call('replicasSet', { params: { replicas: wanted, secret } })
      }
      const status = await context.call('status')
      // A client hears of the change only from the hosts, and so a moment later.
      const replicas = wanted ?? status.replicas
      const changing = status.changingReplicas || replicas !== status.replicas
      const copies = counted(replicas, 'copy', 'copies')
      if (changing) note(`The ring is changing to ${copies}. "ringstore members" says when it is done.`)
      else if (wanted !== undefined) note(`The ring keeps ${copies}.`)
      if (wanted !== undefined && wanted > status.members)
        note(`warning: It has only ${counted(status.members, 'live host')}, and each keeps one copy. Add more hosts.`)
      if (wanted === 1) note('warning: With one copy, losing any host loses data.')
      await context.result({ replicas, changing }, [String(replicas)])
    },
  )
}
