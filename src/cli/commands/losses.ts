import type { Command } from 'commander'
import type { Loss, Status } from '../../index.ts'
import { hostLabel } from '../../words.ts'
import type { Context } from '../context.ts'
import { EXIT } from '../exit-status.ts'
import { aligned, note, shownName, shownTime } from '../output.ts'

const AFTERWARDS = 'To see what is missing, run "volume check" and "check". Push or add the originals again to mend it.'
const CAUSES = { hosts: '', damage: ' (damaged copies)', absence: ' (what was written while the others were off)' }

export function lossesCommand(program: Command, context: Context): void {
  program
    .command('losses')
    .summary('list the times that data lost all its copies, or acknowledge them')
    .description(
      'Lists the times that part of the ring may have lost all its copies. Every health report says so, and this exits ' +
        'with 1, until the hosts come back with their data or you acknowledge the loss.',
    )
    .option('--acknowledge', 'give up on that data, so that what is missing is "not found" and health is judged afresh')
    .action(async ({ acknowledge = false }: { acknowledge?: boolean }) => {
      const { losses } = await context.call(acknowledge ? 'lossAcknowledge' : 'lossList')
      const { names } = await context.call('status')
      const rows = losses.map((loss) => rowOf(loss, names))
      const head = ['ID', 'FOUND', 'STATE', 'ARCS', 'ONLY ON']
      await context.result({ losses }, losses.length === 0 ? [] : aligned([head, ...rows]))
      const open = losses.some(({ state }) => state === 'open')
      if (losses.length === 0) note(acknowledge ? 'There was no loss to acknowledge.' : 'The ring knows of no loss.')
      else if (acknowledge) note(AFTERWARDS)
      else if (open) note(`Bring those hosts back with their data, or run "losses --acknowledge". ${AFTERWARDS}`)
      if (open) process.exitCode = EXIT.failed
    })
}

function rowOf({ id, foundAtMs, state, cause, arcs, hosts }: Loss, names: Status['names']): string[] {
  const where = hosts.map((host) => shownName(hostLabel({ host, name: names[host] }, 'full'))).join(' ') + CAUSES[cause]
  return [id, shownTime(foundAtMs), state, `${arcs.length}`, where]
}
