// The commands on tokens, which are the same under "space" and "volume".

import type { Command } from 'commander'
import type { ShareInfo } from '../../index.ts'
import { parseDurationMs, parseNonEmpty } from '../arguments.ts'
import type { Context } from '../context.ts'
import { readPasted } from '../input.ts'
import { allowStaleOption } from '../options.ts'
import { aligned, note, shownName, shownTime } from '../output.ts'

interface ShareFlags {
  write?: boolean
  name?: string
  expires?: number
  allowStale?: boolean
}

export function shareCommand(parent: Command, context: Context): void {
  const kind = parent.name()
  const command = parent
    .command('share')
    .summary(`print a new token for a ${kind}`)
    .description(
      `Prints a new token, with which another node of the ring can read the ${kind}. Keep it as you would a password. ` +
        'Give each person their own, so that "unshare" can revoke one and leave the others.',
    )
    .argument('<name>', `the ${kind}`, parseNonEmpty)
    .option('--write', `let its holder change what is in the ${kind} too`)
    .option('--name <label>', 'what "shares" and "unshare" call it, such as whom it is for')
    .option('--expires <duration>', 'how long it works, such as 2h or 7d (default: no end)', parseDurationMs)
    .action(async (target: string, { write, name, expires, allowStale }: ShareFlags) => {
      const params = { [kind]: target, write, label: name, expiresInMs: expires, allowStale }
      const result = await context.call('share', { params })
      if (result.passedOn)
        note(`The ${kind} is someone else's, so this passes your own token on. Revoking one revokes both.`)
      if (result.unlisted)
        note('warning: Hosts are out of reach, so "shares" may not list this token until they are back.')
      await context.result(result, [result.token])
    })
  if (kind === 'volume') command.addOption(allowStaleOption())
}

export function sharesCommand(parent: Command, context: Context): void {
  const kind = parent.name()
  parent
    .command('shares')
    .summary(`list the tokens of a ${kind}`)
    .description(`Lists the tokens of a ${kind} of yours, oldest first. The tokens themselves are kept nowhere.`)
    .argument('<name>', `the ${kind}`, parseNonEmpty)
    .action(async (target: string) => {
      const shares: ShareInfo[] = []
      await context.call('shareList', { params: { [kind]: target }, onItem: (info) => void shares.push(info) })
      if (shares.length === 0 && !context.json) note(`It has no tokens. "ringstore ${kind} share" makes one.`)
      const head = ['ID', 'ACCESS', 'STATE', 'MADE', 'EXPIRES', 'NAME']
      await context.result({ shares }, shares.length === 0 ? [] : aligned([head, ...shares.map(rowOf)]))
    })
}

export function unshareCommand(parent: Command, context: Context): void {
  const kind = parent.name()
  parent
    .command('unshare')
    .summary('revoke a token')
    .description(
      `Revokes a token. Its holder can then change nothing, and in a private ${kind} read nothing that is written ` +
        'afterwards. What it wrote stays, and the other tokens go on working.',
    )
    .argument('<name>', `the ${kind}`, parseNonEmpty)
    .argument('<token|id|label>', 'its id or name from "shares", the token itself, or - to be asked', parseNonEmpty)
    .action(async (target: string, given: string) => {
      const token = given === '-' ? await readPasted('token', context.signal) : given
      const params = { [kind]: target, token }
      const result = await context.call('unshare', { params })
      const { id, name, endedOldTokens, unfinished } = result
      await context.result(result, [
        `Revoked the token ${id}${name === '' ? '' : ` (${shownName(name)})`}. Its holder keeps what it has already read.`,
        ...(endedOldTokens
          ? [`All tokens that the first release made for this ${kind} have ended too. Give their holders new ones.`]
          : []),
      ])
      if (unfinished !== undefined)
        context.notice(
          `warning: Some of the work is left, and your devices will finish it by themselves. ${unfinished}`,
        )
    })
}

function rowOf({ id, write, state, createdAtMs, expiresAtMs, name }: ShareInfo): string[] {
  return [
    id,
    write ? 'read-write' : 'read-only',
    state,
    createdAtMs === 0 ? '-' : shownTime(createdAtMs),
    expiresAtMs === undefined ? 'never' : shownTime(expiresAtMs),
    name === '' ? '-' : shownName(name),
  ]
}
