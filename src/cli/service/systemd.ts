import { join } from 'node:path'
import { messageOf } from '../../errors.ts'
import { runTool, type Launch, type Machine, type Scope, type ServiceManager } from './machine.ts'

export function systemd({ root, configHome, uid, signal }: Machine, scope: Scope): ServiceManager {
  const flags = scope === 'user' ? ['--user'] : []
  const systemctl = (...args: string[]): Promise<string> => runTool('systemctl', [...flags, ...args], { signal })

  /** Without lingering, systemd stops a user's services at logout and starts none at boot. */
  async function linger(): Promise<string[]> {
    const loginctl = (...args: string[]): Promise<string> => runTool('loginctl', args, { signal })
    const state = await loginctl('show-user', `${uid}`, '--property=Linger').catch(() => '')
    if (state === 'Linger=yes') return []
    return loginctl('--no-ask-password', 'enable-linger', `${uid}`).then(
      () => [],
      () => [
        `The node runs only while you are logged in. To have it run from boot: sudo loginctl enable-linger ${uid}`,
      ],
    )
  }

  return {
    folder: scope === 'user' ? join(configHome, 'systemd/user') : join(root, 'etc/systemd/system'),
    extension: '.service',
    render: (_name, launch) => unitOf(launch, scope),
    async check() {
      // In a chroot, systemctl says that it ignores the command, and succeeds.
      const answer = await systemctl('show', '--property=Version').catch(messageOf)
      if (answer.startsWith('Version=')) return
      const orSystem =
        scope === 'user' ? ' If the machine has systemd, log in as this user, or use sudo and --system.' : ''
      throw new Error(
        `No systemd answers${scope === 'user' ? ' for this user' : ''}, so nothing was changed. ${answer}${orSystem} ` +
          'With another service manager, have it run "ringstore start --resume --data DIR".',
      )
    },
    async enable(name, restart) {
      await systemctl('daemon-reload')
      await systemctl('enable', `${name}.service`)
      await systemctl(restart ? 'restart' : 'start', `${name}.service`)
      return scope === 'user' ? linger() : []
    },
    async disable(name) {
      await systemctl('disable', '--now', `${name}.service`)
    },
    async forget(name) {
      await systemctl('daemon-reload')
      // This fails unless the service had failed, in which case it would stay listed.
      await systemctl('reset-failed', `${name}.service`).catch(() => {})
    },
    async pidOf(name) {
      return Number((await systemctl('show', '--property=MainPID', `${name}.service`)).split('=')[1]) || undefined
    },
    logCommand: (name) => `journalctl ${scope === 'user' ? '--user-unit' : '--unit'} ${name}`,
  }
}

/**
 * The node syncs folders wherever its user keeps them, so nothing here hides a home, /tmp or a mounted disk from it.
 * A user's systemd cannot protect the system's folders, and has no need to.
 */
function unitOf({ dataDir, command, user, mark }: Launch, scope: Scope): string {
  const ifSystem = (...lines: string[]): string[] => (scope === 'system' ? lines : [])
  return [
    `# ${mark}`,
    '# That command writes it again, so make your own changes with "systemctl edit".',
    '[Unit]',
    `Description=Ringstore node (${literal(dataDir)})`,
    ...ifSystem('Wants=network-online.target', 'After=network-online.target', `RequiresMountsFor=${quoted(dataDir)}`),
    'StartLimitIntervalSec=0',
    '',
    '[Service]',
    ...ifSystem(`User=${literal(user ?? '')}`),
    `ExecStart=${commandLine(command)}`,
    'Restart=on-failure',
    'RestartSec=10',
    'LimitNOFILE=65536',
    'NoNewPrivileges=yes',
    ...ifSystem('ProtectSystem=full', `ReadWritePaths=${quoted(dataDir)}`),
    '',
    '[Install]',
    `WantedBy=${scope === 'system' ? 'multi-user.target' : 'default.target'}`,
    '',
  ].join('\n')
}

/** systemd replaces variables in arguments, but not in the program's path, where it refuses quotes and backslashes. */
function commandLine(command: Launch['command']): string {
  const [program, ...args] = /["'\\]/.test(command[0]) ? ['/usr/bin/env', ...command] : command
  return [quoted(program), ...args.map((arg) => quoted(arg.split('$').join('$$')))].join(' ')
}

function quoted(text: string): string {
  return /^[\w./-]+$/.test(text) ? text : `"${literal(text).replace(/["\\]/g, '\\$&')}"`
}

/** In every setting, `%` would begin a specifier. */
function literal(text: string): string {
  return text.replaceAll('%', '%%')
}
