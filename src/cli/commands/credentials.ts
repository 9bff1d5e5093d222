import { Option, type Command } from 'commander'
import type { ListedKey } from '../../control/routes/gateways.ts'
import { isLimited, type KeyLimits } from '../../gateways/access-key.ts'
import { parseNonEmpty } from '../arguments.ts'
import type { Context } from '../context.ts'
import { readPasted } from '../input.ts'
import { aligned, note, shownName, shownTime } from '../output.ts'

interface Flags {
  rotate?: boolean
  set?: boolean
  volume?: string
  readOnly?: boolean
}

export function s3Command(program: Command, context: Context): void {
  const s3 = program
    .command('s3')
    .summary('use your volumes as S3 buckets')
    .description('Every running node serves your volumes as S3 buckets.')
  credentialsCommand(s3, 'Prints the endpoint and keys, as lines for a shell to run.').action(async (flags: Flags) => {
    const { s3: endpoint, accessKeyId, secretAccessKey, hasSecret, volume, readOnly } = await access(context, flags)
    if (!hasSecret)
      note(
        'Run "ringstore secret", and save your recovery secret away from this device. Without it, your buckets are lost with this one.',
      )
    await context.result({ endpoint, accessKeyId, secretAccessKey, volume, readOnly }, [
      `export AWS_ENDPOINT_URL='${endpoint}'`,
      `export AWS_ACCESS_KEY_ID=${accessKeyId}`,
      `export AWS_SECRET_ACCESS_KEY=${secretAccessKey}`,
      'export AWS_DEFAULT_REGION=us-east-1',
      // Clients would send another service's token to the node, and put it in every URL that they presign.
      'unset AWS_SESSION_TOKEN AWS_SECURITY_TOKEN',
    ])
  })
  keyCommands(s3, context)
}

export function webdavCommand(program: Command, context: Context): void {
  const webdav = program
    .command('webdav')
    .summary('open your volumes in a file manager')
    .description('Every running node serves your volumes over WebDAV, each as a folder.')
  credentialsCommand(webdav, 'Prints the URL, user and password.').action(async (flags: Flags) => {
    const { webdav: url, accessKeyId: user, secretAccessKey: password, volume, readOnly } = await access(context, flags)
    await context.result(
      { url, user, password, volume, readOnly },
      aligned([
        ['URL', url],
        ['User', user],
        ['Password', password],
      ]),
    )
  })
  keyCommands(webdav, context)
}

function credentialsCommand(parent: Command, prints: string): Command {
  return parent
    .command('credentials')
    .summary('print what a client needs')
    .description(
      `${prints} S3 and WebDAV share them, and they outlast a restart. The node's main key opens all your volumes. ` +
        'With --volume or --read-only, each call makes a new key that has those limits.',
    )
    .addOption(limit('--volume <name>', 'make a key that opens only this volume').argParser(parseNonEmpty))
    .addOption(limit('--read-only', 'make a key that cannot change anything'))
    .option('--rotate', 'make a new main key; the old one, and URLs that were signed with it, stop working')
    .addOption(
      new Option('--set', 'take a key of another node, from its "s3 credentials --json" on standard input').conflicts(
        'rotate',
      ),
    )
}

function limit(flags: string, help: string): Option {
  return new Option(flags, help).conflicts(['rotate', 'set'])
}

function keyCommands(parent: Command, context: Context): void {
  parent
    .command('keys')
    .summary('list the keys that work on this node')
    .description('Lists the keys that work on this node, for S3 and WebDAV alike. It does not print their secrets.')
    .action(async () => {
      const { keys } = await context.call('gatewayKeys')
      if (keys.length === 0) note(`This node has no keys. "ringstore ${parent.name()} credentials" makes one.`)
      const head = ['ID', 'ACCESS', 'MADE', 'VOLUME']
      await context.result({ keys }, keys.length === 0 ? [] : aligned([head, ...keys.map(rowOf)]))
    })
  parent
    .command('revoke')
    .summary('end a key')
    .description('Ends a key on this node at once, with its transfers and the URLs that were signed with it.')
    .argument('<id>', 'the access key id, or WebDAV user, as "keys" shows it', parseNonEmpty)
    .action(async (id: string) => {
      const key = await context.call('gatewayRevoke', { params: { id } })
      note(`Revoked the key that could ${powersOf(key)}.`)
      await context.result(key, [key.accessKeyId])
    })
}

function rowOf({ accessKeyId, readOnly, createdAtMs, volume }: ListedKey): string[] {
  return [
    accessKeyId,
    readOnly ? 'read-only' : 'read-write',
    createdAtMs === undefined ? '-' : shownTime(createdAtMs),
    volume === undefined ? '(all volumes)' : shownName(volume.name),
  ]
}

function powersOf({ volume, readOnly }: KeyLimits): string {
  const what = volume === undefined ? 'all your volumes' : `the volume ${JSON.stringify(volume.name)}`
  return `${readOnly ? 'read' : 'read and change'} ${what}`
}

async function access(context: Context, { rotate, set, volume, readOnly }: Flags) {
  const key = await context.call('gatewayAccess', {
    params: { rotate, volume, readOnly, set: set && (await readPasted('credentials', context.signal)) },
  })
  if (isLimited(key)) note(`This key can ${powersOf(key)}. To end it, run "ringstore s3 revoke ${key.accessKeyId}".`)
  return key
}
