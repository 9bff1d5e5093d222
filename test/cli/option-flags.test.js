import { Command } from 'commander'
import { afterAll, expect, onTestFinished, test, vi } from 'vitest'
import { describeWithAdvice } from '../../src/cli/advice.ts'
import { Context } from '../../src/cli/context.ts'
import { withFlags } from '../../src/cli/option-flags.ts'
import { flagOf, OPTIONS } from '../../src/cli/start/options.ts'
import { publishAccess } from '../../src/control/access.ts'
import { ControlServer } from '../../src/control/server.ts'
import { QuotaExceededError, TooFewCopiesError } from '../../src/errors.ts'
import { Workspace } from '../support/processes.js'

const workspace = new Workspace()
afterAll(() => workspace.close())

function add(...args) {
  return new Command('add')
    .argument('[path]')
    .option('--min-copies <n>')
    .option('--allow-stale')
    .option('--name <name>')
    .parse(args, { from: 'user' })
}

test.for([
  ['Lower the option "w".', 'Lower --min-copies.'],
  ['The option "allowStale" reads it (the option "w" does not).', '--allow-stale reads it (--min-copies does not).'],
  ['Raise the option "capacityBytes", or wait.', 'Raise --capacity of "ringstore start", or wait.'],
  ['Give the option "dataDir".', 'Give --data.'],
])('%j is shown as %j', ([message, shown]) => {
  expect(withFlags(message, add())).toBe(shown)
})

test('each of a node\'s options is shown as flags that "start" has', () => {
  const options =
    'invite bootstrap listen announce lan stun tls replicas open addressQuotaBytes zone repairDelayMs trashMs capacityBytes bandwidthBytesPerSecond'
  const flags = OPTIONS.map(([name]) => `--${flagOf(name)}`)
  for (const option of options.split(' '))
    expect(flags).toEqual(
      expect.arrayContaining(withFlags(`the option "${option}"`, new Command('start')).match(/--[\w-]+/g)),
    )
})

test.for(['codec', 'ttlMs', 'constructor'])(
  'the option %j, which the command has no flag for, is left alone',
  (option) => {
    expect(withFlags(`Give the option "${option}".`, add())).toBe(`Give the option "${option}".`)
  },
)

test("a user's own text is left alone, whether it is quoted or was typed", () => {
  const name = 'on the option "w" today'
  const quoted = `There is no ${JSON.stringify(name)}.`
  expect(withFlags(quoted, add())).toBe(quoted)
  for (const command of [add(name), add('--name', name)])
    expect(withFlags(`/home/${name} is full. Lower the option "w".`, command)).toBe(
      `/home/${name} is full. Lower --min-copies.`,
    )
})

test('a flag that the error names is not advised a second time', () => {
  expect(describeWithAdvice(new TooFewCopiesError('Lower the option "w".'), add())).toBe('Lower --min-copies.')
})

test("a command shows the flag in its node's error", async () => {
  const node = { gc: () => Promise.reject(new QuotaExceededError('Raise the option "capacityBytes".')) }
  const server = await ControlServer.listen({ host: '127.0.0.1', port: 0, node: () => node })
  await publishAccess(workspace.root, server.access)
  const { stderr } = await workspace
    .folder(workspace.root)
    .run('gc')
    .finally(() => server.close())
  expect(stderr).toBe('error: Raise --capacity of "ringstore start".\n')
})

test('a notice shows the flag too', () => {
  const written = vi.spyOn(process.stderr, 'write').mockReturnValue(true)
  onTestFinished(() => written.mockRestore())
  const context = Object.assign(new Context(), { command: new Command('start') })
  context.notice('Correct the option "announce".')
  expect(written).toHaveBeenCalledWith(expect.stringContaining('Correct --announce.\n'))
})
