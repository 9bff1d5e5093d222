import { InvalidArgumentError, type Command } from 'commander'
import type { InviteInfo } from '../../index.ts'
import { parseDurationMs, parseNonEmpty, parseQuota } from '../arguments.ts'
import type { Context } from '../context.ts'
import { aligned, note, shownName, shownQuota, shownTime } from '../output.ts'

interface InviteFlags {
  role: string
  expires?: number
  quota?: number
  quotaEach?: number
  name?: string
}

export function inviteCommand(program: Command, context: Context): void {
  const invite = program
    .command('invite')
    .summary('print an invite to this ring; list or revoke them')
    .description(
      'Prints an invite. Keep a member or writer invite as you would a password: anyone who has it can use it until it ' +
        'expires or is revoked. A guest invite can go into a web page.',
    )
    .option(
      '--role <role>',
      'a member stores data and can invite; a writer reads and writes; a guest writes only its own spaces',
      parseRole,
      'member',
    )
    .option(
      '--expires <duration>',
      'how long it works, such as 2h or 7d (default: 24h for a member, else no end)',
      parseDurationMs,
    )
    .option(
      '--quota <size>',
      'what all its users may store together (default: nothing for guests, no limit for writers)',
      parseQuota,
    )
    .option('--quota-each <size>', 'what each space, and each IP address, may store of that', parseQuota)
    .option('--name <name>', 'what "invite ls" and "usage" call it')
    .action(async ({ role, expires, quota, quotaEach, name }: InviteFlags) => {
      const params = { role, name, expiresInMs: expires, quotaBytes: quota, quotaEachBytes: quotaEach }
      const result = await context.call('invite', { params })
      if (role === 'guest' && quota === undefined) note('Its guests can only read. To let them store, give --quota.')
      await context.result(result, [result.invite])
    })

  invite
    .command('ls')
    .alias('list')
    .summary("list the ring's invites")
    .description('Lists the invites that any member has made, oldest first. The invites themselves are kept nowhere.')
    .action(async () => {
      const invites: InviteInfo[] = []
      await context.call('inviteList', { onItem: (listed) => void invites.push(listed) })
      const head = ['ID', 'ROLE', 'STATE', 'MADE', 'EXPIRES', 'QUOTA', 'EACH', 'NAME']
      await context.result({ invites }, invites.length === 0 ? [] : aligned([head, ...invites.map(rowOf)]))
    })

  invite
    .command('revoke')
    .summary('shut out the users of an invite')
    .description(
      'Shuts out its writers and guests at every host, and stops anyone else joining with it. What they stored stays.',
    )
    .argument('<id|invite>', 'the invite, or its id from "invite ls"', parseNonEmpty)
    .action(async (target: string) => {
      const revoked = await context.call('inviteRevoke', { params: { invite: target } })
      if (revoked.role === 'member')
        note('Whoever has joined with it is a member, and stays one. "ringstore expel" shuts a member out.')
      await context.result(revoked, aligned([rowOf(revoked)]))
    })
}

function parseRole(text: string): string {
  const role = text.trim().toLowerCase()
  if (['member', 'writer', 'guest'].includes(role)) return role
  throw new InvalidArgumentError('Allowed choices are member, writer, guest.')
}

function rowOf({ id, role, state, createdAtMs, expiresAtMs, quotaBytes, quotaEachBytes, name }: InviteInfo): string[] {
  const expiry = expiresAtMs === undefined ? 'never' : shownTime(expiresAtMs)
  return [
    id,
    role,
    state,
    shownTime(createdAtMs),
    expiry,
    shownQuota(quotaBytes),
    shownQuota(quotaEachBytes),
    shownName(name),
  ]
}
