// PATH has only stand-ins here, and every service's file goes in the workspace, so this machine's services are safe.
import { execFileSync, spawnSync } from 'node:child_process'
import * as fs from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { afterAll, afterEach, beforeAll, expect, onTestFinished, test, vi } from 'vitest'
import which from 'which'
import { installService, renderService, uninstallService } from '../../dist/cli/service/install.js'
import { checkOwnerCanRun } from '../../dist/cli/service/launch.js'
import { systemd } from '../../dist/cli/service/systemd.js'
import { BIN, COMPILE_CACHE, LOOPBACK, Workspace } from '../support/processes.js'

const STAND_IN = fileURLToPath(new URL('service-manager.js', import.meta.url))
const AWKWARD = `it's "my" 100%h $HOME \${PATH} <a&b> \\n é;`
const [ANALYZE, PYTHON] = ['systemd-analyze', 'python3'].map((tool) => which.sync(tool, { nothrow: true }))
const UID = process.getuid()
const REAL_PATH = process.env.PATH

const workspace = new Workspace()
let dataDir, ring

beforeAll(async () => {
  const node = await workspace.folder(join(workspace.root, AWKWARD)).start(...LOOPBACK, '--name', 'attic')
  ;({ dataDir } = node)
  ;({ ring } = await node.status())
  await node.process.kill('SIGTERM')
})
afterAll(() => workspace.close())
afterEach(() => vi.unstubAllEnvs())

function newMachine({ tools = ['systemctl', 'loginctl', 'launchctl', 'id'], ...settings } = {}) {
  const home = workspace.path('machine')
  const [bin, UNITS] = [join(home, 'bin'), join(home, '.config/systemd/user')]
  fs.mkdirSync(bin, { recursive: true })
  for (const tool of tools)
    fs.writeFileSync(join(bin, tool), `#!/bin/sh\nexec '${process.execPath}' '${STAND_IN}' ${tool} "$@"\n`, {
      mode: 0o755,
    })
  const env = { PATH: bin, HOME: home, STAND_IN: home, UNITS, NODE_COMPILE_CACHE: COMPILE_CACHE }
  for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value)
  const { signal } = new AbortController()
  onTestFinished(() => {
    for (const name of fs.readdirSync(home).filter((each) => each.endsWith('.pid')))
      spawnSync(join(bin, 'systemctl'), ['disable', name.slice(0, -4)], { env })
  })
  return {
    machine: { platform: 'linux', uid: UID, home, configHome: join(home, '.config'), root: home, signal, ...settings },
    home,
    units: UNITS,
    node: (folder = dataDir, more = {}) => workspace.folder(folder, { env: { ...env, ...more } }),
    calls: () => fs.readFileSync(join(home, 'calls'), 'utf8'),
  }
}

/** A folder that looks as if a node had run on it. */
function usedFolder(uid) {
  const folder = workspace.path('used')
  fs.mkdirSync(folder)
  fs.copyFileSync(join(dataDir, 'flags.json'), join(folder, 'flags.json'))
  if (uid !== undefined) fs.chownSync(folder, uid, uid)
  return folder
}

const INSTALL = ['service', 'install', '--user', '--as-root']

test('a user service resumes the node with its flags, is installed only once, and can be removed', async () => {
  const { node, units, calls } = newMachine()
  const installed = await node().json(...INSTALL)
  const file = join(units, 'ringstore.service')
  expect(installed).toEqual({ name: 'ringstore', scope: 'user', file, state: 'running', pid: expect.any(Number) })
  await expect.poll(() => node().status()).toMatchObject({ ring, name: 'attic' })
  expect(calls()).toMatch(/--user daemon-reload\n.*--user enable ringstore.service\n[^]*enable-linger \d+\n$/)

  const link = workspace.path('link')
  fs.symlinkSync(dataDir, link)
  expect(await node(link).json(...INSTALL)).toEqual(installed)
  expect(await node().json('service', 'uninstall')).toEqual({ removed: true, name: 'ringstore', scope: 'user', file })
  expect([fs.readdirSync(units), fs.existsSync(join(dataDir, 'control.json'))]).toEqual([[], false])
  expect(await node().run('service', 'uninstall')).toMatchObject({
    status: 0,
    stderr: expect.stringMatching(/no service/),
  })
})

test('it says so if a node runs by hand, lingering is refused or a variable would be lost', async () => {
  const { node, home } = newMachine()
  fs.writeFileSync(join(home, 'loginctl fails'), '')
  const byHand = await node(workspace.path('by-hand')).start(...LOOPBACK)
  const { status, stderr } = await node(byHand.dataDir, { RINGSTORE_CAPACITY: '1GB' }).run(...INSTALL)
  expect(status).toBe(0)
  expect(stderr).toContain(`as process ${byHand.process.child.pid}. Stop it, and the service takes over`)
  expect(stderr).toMatch(/sudo loginctl enable-linger[^]*does not get RINGSTORE_CAPACITY/)
  await byHand.text('service', 'uninstall')

  await byHand.text('leave')
  await byHand.process.exited
  for (const command of [INSTALL, ['start', '--resume']])
    expect(await byHand.run(...command)).toMatchObject({
      status: 1,
      stderr: expect.stringMatching(/belongs to no ring/),
    })
})

test('neither installing nor resuming founds a ring', async () => {
  const { node, units } = newMachine()
  const missing = workspace.path('missing')
  for (const command of [INSTALL, ['start', '--resume', ...LOOPBACK]])
    expect(await node(missing).run(...command)).toMatchObject({ status: 1, stderr: expect.stringMatching(/no ring/) })
  expect([missing, units].filter((path) => fs.existsSync(path))).toEqual([])

  const wiped = node(workspace.path('wiped'))
  fs.mkdirSync(wiped.dataDir)
  for (const name of ['flags.json', 'ringstore.version'])
    fs.copyFileSync(join(dataDir, name), join(wiped.dataDir, name))
  expect(await wiped.run('start', '--resume')).toMatchObject({ status: 1, stdout: '' })
})

test('with no systemd nothing is written, and the file can still be printed', async () => {
  const options = { scope: 'user', asRoot: true }
  const stopped = newMachine()
  fs.writeFileSync(join(stopped.home, 'systemctl fails'), '')
  await expect(installService(stopped.machine, dataDir, options)).rejects.toThrow(
    /No systemd.*No medium found.*--system/,
  )
  const { machine, node, units } = newMachine({ tools: [] })
  await expect(installService(machine, dataDir, options)).rejects.toThrow(/No systemd.*start --resume/)
  expect(await node().text(...INSTALL, '--print')).toMatch(/^# Written[^]*WantedBy=default.target$/)
  expect([units, stopped.units].filter((path) => fs.existsSync(path))).toEqual([])
  await expect(installService({ ...machine, platform: 'win32' }, dataDir, options)).rejects.toThrow(/Linux and macOS/)
})

test("each folder has a service of its own, and nobody else's file is changed or doubled", async () => {
  const { machine, units, home } = newMachine()
  const options = { scope: 'user', asRoot: true }
  const [byHand, first, second] = [usedFolder(), usedFolder(), usedFolder()]
  fs.mkdirSync(units, { recursive: true })
  fs.writeFileSync(join(units, 'ringstore.service'), `[Service]\nExecStart=/bin/ringstore start --data ${byHand}\n`)
  await expect(installService(machine, byHand, options)).rejects.toThrow(/ringstore.service already runs a node/)
  expect(await uninstallService(machine, byHand)).toBeUndefined()
  for (const [folder, name] of [
    [first, 'ringstore-2'],
    [second, 'ringstore-3'],
  ]) {
    const rendered = await renderService(machine, folder, options)
    expect(rendered.name).toBe(name)
    fs.writeFileSync(rendered.file, rendered.text)
  }
  await expect(installService({ ...machine, uid: 0 }, first, { ...options, scope: 'system' })).rejects.toThrow(
    /has a user service/,
  )
  fs.rmSync(first, { recursive: true })
  expect(await uninstallService(machine, first)).toMatchObject({ name: 'ringstore-2' })
  expect(fs.readdirSync(units)).toEqual(['ringstore-3.service', 'ringstore.service'])

  const broken = join(home, 'line\nbreak')
  await expect(renderService(machine, broken, options)).rejects.toThrow(/control character/)
  await expect(installService({ ...machine, uid: 1000 }, second, { scope: 'system' })).rejects.toThrow(/Only root/)
})

test.runIf(UID === 0)("a system service runs as the folder's owner, and as root only if told to", async () => {
  const { machine, home } = newMachine()
  const theirs = usedFolder(4321)
  expect((await renderService(machine, theirs, { scope: 'system' })).text).toContain('\nUser=ada\n')
  await expect(renderService(machine, theirs, { scope: 'user' })).rejects.toThrow(/belongs to another user/)
  await expect(installService(machine, dataDir, { scope: 'system' })).rejects.toThrow(/would run as root.*--as-root/)

  // Only root can enter the workspace.
  const closed = { dataDir: theirs, command: [join(home, 'bin/id'), BIN], user: 'ada' }
  await expect(checkOwnerCanRun(closed, machine)).rejects.toThrow(/ada, cannot run this ringstore.*permission denied/)

  vi.stubEnv('UNITS', join(home, 'etc/systemd/system'))
  const { file, state } = await installService(machine, dataDir, { scope: 'system', asRoot: true })
  expect([file, state]).toEqual([join(home, 'etc/systemd/system/ringstore.service'), 'running'])
  expect(fs.readFileSync(file, 'utf8')).not.toMatch(/ProtectHome|PrivateTmp|ProtectSystem=strict/)
  expect(await uninstallService(machine, dataDir)).toMatchObject({ scope: 'system' })
})

test.runIf(ANALYZE).for(['user', 'system'])('systemd reads every awkward path of a %s unit as it is', (scope) => {
  const { machine, home } = newMachine()
  const programs = [join(home, 'a b%h$x'), join(home, "it's")]
  for (const [index, program] of programs.entries()) {
    fs.symlinkSync(process.execPath, program)
    const launch = { dataDir, command: [program, '--data', dataDir], user: 'ada', mark: 'A test.' }
    fs.writeFileSync(join(home, `test-${index}.service`), systemd(machine, scope).render('', launch))
  }
  const verify = (env) =>
    spawnSync(ANALYZE, ['verify', '--man=no', 'test-0.service', 'test-1.service'], { cwd: home, env, encoding: 'utf8' })
  const { status, stderr } = verify({})
  expect([status, stderr.split('\n').filter((line) => line.includes('test-'))]).toEqual([0, []])

  // It shows each word as a shell would take it, and still with its dollars doubled.
  const { stdout } = verify({ SYSTEMD_LOG_LEVEL: 'debug' })
  const wordsOf = (line) =>
    execFileSync('/bin/sh', ['-c', `printf '%s\\n' ${line}`], { encoding: 'utf8' })
      .trimEnd()
      .split('\n')
  const data = ['--data', dataDir.split('$').join('$$')]
  expect(Array.from(stdout.matchAll(/Command Line: (.*)/g), ([, line]) => wordsOf(line))).toEqual([
    [programs[0], ...data],
    ['/usr/bin/env', programs[1], ...data],
  ])
  if (scope === 'system')
    for (const key of ['ReadWritePaths', 'RequiresMountsFor']) expect(stdout).toContain(`${key}: ${dataDir}`)
})

test.runIf(PYTHON)('on macOS it writes a property list that a real parser reads, and has launchd run it', async () => {
  const { machine, home, calls } = newMachine({ platform: 'darwin' })
  const options = { scope: 'user', asRoot: true }
  const installed = await installService(machine, dataDir, options)
  expect(installed).toMatchObject({ file: join(home, 'Library/LaunchAgents/ringstore.plist'), state: 'running' })
  expect(await installService(machine, dataDir, options)).toEqual(installed)

  const script = 'import json, plistlib, sys; print(json.dumps(plistlib.loads(sys.stdin.buffer.read())))'
  const parse = (input) => JSON.parse(execFileSync(PYTHON, ['-c', script], { input, env: { PATH: REAL_PATH } }))
  expect(parse(fs.readFileSync(installed.file))).toMatchObject({
    Label: 'ringstore',
    ProgramArguments: [expect.stringMatching(/^\/.*node$/), BIN, 'start', '--resume', '--data', dataDir],
    RunAtLoad: true,
    KeepAlive: { SuccessfulExit: false },
  })
  const daemon = await renderService(machine, dataDir, { ...options, scope: 'system' })
  expect(parse(daemon.text).UserName).toBe(UID === 0 ? 'root' : 'ada')
  await uninstallService(machine, dataDir)
  expect(calls()).toContain(`launchctl bootout gui/${UID}/ringstore\n`)
  expect(fs.existsSync(installed.file)).toBe(false)
})
