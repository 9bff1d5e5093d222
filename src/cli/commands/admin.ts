import type { Command } from 'commander'
import type { AdminInfo } from '../../index.ts'
import { parseNonEmpty, parseSince } from '../arguments.ts'
import type { Context } from '../context.ts'
import { aligned, note, shownHost, shownKey } from '../output.ts'
import { ringTimeOf } from '../ring-time.ts'
import { remindOfSecret } from '../save-secret.ts'

export function adminCommand(program: Command, context: Context): void {
  const admin = program
    .command('admin')
    .summary("list and change the ring's admins")
    .description(
      'An admin is a user who can expel members, name other admins, and change the number of copies, from any of ' +
        "that user's devices. The founder is the first.",
    )
  for (const register of [lsCommand, addCommand, rmCommand, claimCommand]) register(admin, context)
}

function lsCommand(parent: Command, context: Context): void {
  parent
    .command('ls')
    .alias('list')
    .summary('list the admins, the most senior first')
    .action(async () => {
      const result = await context.call('adminList')
      const rows = result.admins.map((each) => [shownKey(each.user) + (each.self ? ' (you)' : ''), membersOf(each)])
      if (rows.length === 0 && !context.json) {
        note(
          (await context.call('status')).open
            ? 'An open ring has no admins.'
            : 'This ring is from the first release, and has no admin yet. "ringstore admin claim" makes you the first.',
        )
      }
      await context.result(result, rows.length === 0 ? [] : aligned([['USER', 'MEMBERS'], ...rows]))
    })
}

function addCommand(parent: Command, context: Context): void {
  parent
    .command('add')
    .summary("make a member's user an admin")
    .description('Makes the user of a member an admin. That admin is junior to you, and so cannot expel or remove you.')
    .argument('<peer|name>', 'the member, as "members" shows it', parseNonEmpty)
    .action(async (member: string) => {
      const added = await context.call('adminAdd', { params: { member } })
      await context.result(added, [`${userOf(added)} is an admin.`])
    })
}

function rmCommand(parent: Command, context: Context): void {
  parent
    .command('rm')
    .summary("end an admin's rights")
    .description('Ends the rights of an admin who is junior to you, or your own. Its members stay in the ring.')
    .argument('<peer|name|user>', 'one of its members, or its id from "admin ls"', parseNonEmpty)
    .option('--since <time>', 'also undo what it has decided since, such as "2026-12-31 14:30" or 2d', parseSince)
    .action(async (admin: string, { since }: { since?: string }) => {
      const sinceMs = since === undefined ? undefined : await ringTimeOf(context, since)
      const removed = await context.call('adminRemove', { params: { admin, sinceMs } })
      await context.result(removed, [`${userOf(removed)} is no longer an admin.`])
    })
}

function claimCommand(parent: Command, context: Context): void {
  parent
    .command('claim')
    .summary('become the first admin of a ring from the first release')
    .description(
      'Makes you the first admin of a ring that was founded before there were any, so that members can be expelled. ' +
        'Every member has to be upgraded and running. Only the first claim counts.',
    )
    .action(async () => {
      const result = await context.call('adminClaim')
      await context.result(result, [
        'You are an admin of this ring. These are its members. Expel any that you do not know:',
        ...result.hosts.map((host) => `  ${shownHost(host)}`),
      ])
      if ((await context.call('secretState')).state === 'unsaved') remindOfSecret()
    })
}

function membersOf({ hosts }: AdminInfo): string {
  return hosts.map(shownHost).join(', ') || '-'
}

function userOf(admin: AdminInfo): string {
  return admin.hosts.length === 0 ? `The user ${shownKey(admin.user)}` : `The user of ${membersOf(admin)}`
}
