import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { SECOND_MS } from '../../limits.ts'
import { runTool, type Launch, type Machine, type Scope, type ServiceManager } from './machine.ts'

/** launchd keeps no log of what a service prints. */
const LOG_FILE = 'service.log'
/** Longer than a node takes to stop. Then launchd kills it. */
const EXIT_TIMEOUT_S = 30
const POLL_MS = 200

export function launchd({ root, home, uid, signal }: Machine, scope: Scope): ServiceManager {
  const folder = scope === 'user' ? join(home, 'Library/LaunchAgents') : join(root, 'Library/LaunchDaemons')
  const domain = scope === 'user' ? `gui/${uid}` : 'system'
  const launchctl = (...args: string[]): Promise<string> => runTool('launchctl', args, { signal })
  /** What launchd says of the service, if it has loaded it. */
  const describe = (name: string): Promise<string | undefined> =>
    launchctl('print', `${domain}/${name}`).catch(() => undefined)

  /** `bootout` can return while the node is still stopping, and until it has, the service cannot be loaded again. */
  async function unload(name: string): Promise<void> {
    if ((await describe(name)) === undefined) return
    const failure = await launchctl('bootout', `${domain}/${name}`).catch((error: unknown) => error)
    const giveUpAt = performance.now() + (EXIT_TIMEOUT_S + 5) * SECOND_MS
    while ((await describe(name)) !== undefined) {
      if (performance.now() > giveUpAt) throw failure instanceof Error ? failure : new Error(`${name} has not stopped.`)
      await sleep(POLL_MS, undefined, { signal })
    }
  }

  return {
    folder,
    extension: '.plist',
    render: plistOf,
    async check() {
      if (scope === 'system') return
      await launchctl('print-disabled', domain).catch((cause: unknown) => {
        const advice = "Log in at the Mac's own screen, or use sudo and --system."
        throw new Error(`launchd has no session for this user, so nothing was changed. ${advice}`, { cause })
      })
    },
    async enable(name, restart) {
      if (restart) await unload(name)
      await launchctl('enable', `${domain}/${name}`)
      if ((await describe(name)) === undefined) await launchctl('bootstrap', domain, join(folder, `${name}.plist`))
      else await launchctl('kickstart', `${domain}/${name}`)
      return []
    },
    disable: unload,
    forget: async () => {},
    pidOf: async (name) => Number(/^\s*pid = (\d+)/m.exec((await describe(name)) ?? '')?.[1]) || undefined,
    logCommand: (_name, dataDir) => `tail '${join(dataDir, LOG_FILE).replaceAll("'", "'\\''")}'`,
  }
}

function plistOf(name: string, { dataDir, command, user, mark }: Launch): string {
  const string = (text: string): string =>
    `<string>${text.replaceAll('&', '&amp;').replaceAll('<', '&lt;').replaceAll('>', '&gt;')}</string>`
  const log = string(join(dataDir, LOG_FILE))
  const entries = {
    Label: string(name),
    ...(user !== undefined && { UserName: string(user) }),
    ProgramArguments: `<array>\n${command.map((word) => `    ${string(word)}\n`).join('')}  </array>`,
    RunAtLoad: '<true/>',
    // A node that has left its ring exits with 0, and stays stopped.
    KeepAlive: '<dict><key>SuccessfulExit</key><false/></dict>',
    ExitTimeOut: `<integer>${EXIT_TIMEOUT_S}</integer>`,
    SoftResourceLimits: '<dict><key>NumberOfFiles</key><integer>10240</integer></dict>',
    StandardOutPath: log,
    StandardErrorPath: log,
  }
  return [
    '<?xml version="1.0" encoding="UTF-8"?>',
    '<!DOCTYPE plist PUBLIC "-//Apple//DTD PLIST 1.0//EN" "http://www.apple.com/DTDs/PropertyList-1.0.dtd">',
    `<!-- ${mark} -->`,
    '<plist version="1.0">',
    '<dict>',
    ...Object.entries(entries).map(([key, value]) => `  <key>${key}</key>\n  ${value}`),
    '</dict>',
    '</plist>',
    '',
  ].join('\n')
}
