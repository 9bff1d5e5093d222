import { Option, type Command } from 'commander'
import type { Context } from '../context.ts'
import { readPasted } from '../input.ts'
import { aligned, note } from '../output.ts'

interface Flags {
  rotate?: boolean
  set?: boolean
}

export function s3Command(program: Command, context: Context): void {
  const s3 = program
    .command('s3')
    .summary('use your volumes as S3 buckets')
    .description('Every running node serves your volumes as S3 buckets.')
  credentialsCommand(s3, 'Prints the endpoint and keys, as lines for a shell to run.').action(async (flags: Flags) => {
    const { s3: endpoint, accessKeyId, secretAccessKey, hasSecret } = await access(context, flags)
    if (!hasSecret)
      note(
        'Run "ringstore secret", and save your recovery secret away from this device. Without it, your buckets are lost with this one.',
      )
    await context.result({ endpoint, accessKeyId, secretAccessKey }, [
      `export AWS_ENDPOINT_URL='${endpoint}'`,
      `export AWS_ACCESS_KEY_ID=${accessKeyId}`,
      `export AWS_SECRET_ACCESS_KEY=${secretAccessKey}`,
      'export AWS_DEFAULT_REGION=us-east-1',
    ])
  })
}

export function webdavCommand(program: Command, context: Context): void {
  const webdav = program
    .command('webdav')
    .summary('open your volumes in a file manager')
    .description('Every running node serves your volumes over WebDAV, each as a folder.')
  credentialsCommand(webdav, 'Prints the URL, user and password.').action(async (flags: Flags) => {
    const { webdav: url, accessKeyId: user, secretAccessKey: password } = await access(context, flags)
    await context.result(
      { url, user, password },
      aligned([
        ['URL', url],
        ['User', user],
        ['Password', password],
      ]),
    )
  })
}

function credentialsCommand(parent: Command, prints: string): Command {
  return parent
    .command('credentials')
    .summary('print what a client needs')
    .description(`${prints} S3 and WebDAV share them. They open all your volumes, and outlast a restart.`)
    .option('--rotate', 'make new ones; the old ones, and URLs that were signed with them, stop working')
    .addOption(
      new Option('--set', 'take those of another node, from its "s3 credentials --json" on standard input').conflicts(
        'rotate',
      ),
    )
}

async function access(context: Context, { rotate, set }: Flags) {
  return context.call('gatewayAccess', {
    params: { rotate, set: set && (await readPasted('credentials', context.signal)) },
  })
}
