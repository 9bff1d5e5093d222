import type { Command } from 'commander'
import type { DeviceInfo } from '../../index.ts'
import type { Context } from '../context.ts'
import { aligned, shownKey, shownName, shownTime } from '../output.ts'

export function devicesCommand(program: Command, context: Context): void {
  program
    .command('devices')
    .summary('list your own devices')
    .description(
      'Lists the devices that have your spaces and volumes, oldest first. "recover" adds one, and "expel" shuts one out.',
    )
    .action(async () => {
      const devices: DeviceInfo[] = []
      await context.call('deviceList', { onItem: (device) => void devices.push(device) })
      await context.result(
        { devices },
        aligned([['ID', 'NAME', 'ROLE', 'STATE', 'ADDED', 'PEER'], ...devices.map(rowOf)]),
      )
    })
}

function rowOf({
  id,
  name = '-',
  member,
  self,
  expelled,
  signedOut,
  keepsSecret,
  addedAtMs,
  peerId = '-',
}: DeviceInfo): string[] {
  const state =
    [
      self && 'this device',
      expelled && 'expelled',
      keepsSecret && 'has the recovery secret',
      signedOut && 'says it has signed out',
    ]
      .filter(Boolean)
      .join(', ') || 'in use'
  return [shownKey(id), shownName(name), member ? 'member' : 'client', state, shownTime(addedAtMs), shownName(peerId)]
}
