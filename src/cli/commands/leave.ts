import type { Command } from 'commander'
import type { Context } from '../context.ts'
import { note } from '../output.ts'
import { withProgress } from '../progress.ts'

export function leaveCommand(program: Command, context: Context): void {
  program
    .command('leave')
    .summary("hand this node's data over, and leave the ring")
    .description(
      "Hands this node's data to the other members, leaves the ring for good, and stops the node. " +
        'To stop a node that will come back, press Ctrl-C in it or send it SIGTERM instead.',
    )
    .action(async () => {
      const result = await withProgress({ label: 'Handing over' }, async (report) => {
        let total = 0
        return context.call('leave', {
          onProgress: ({ remainingBytes }) => {
            total = Math.max(total, remainingBytes)
            report({ done: total - remainingBytes, total })
          },
        })
      })
      note('The node has left its ring and stopped.')
      await context.result(result, [])
    })
}
