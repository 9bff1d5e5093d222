import { mkdirSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { LOOPBACK, Workspace } from '../support/processes.js'

function openWorkspace() {
  const workspace = new Workspace()
  onTestFinished(() => workspace.close())
  return workspace
}

const announced = (port) => `/ip4/127.0.0.2/tcp/${port}`

test('a flag beats the environment, which beats the config file, which beats a remembered flag', async () => {
  const workspace = openWorkspace()
  const home = workspace.path('etc')
  const config = join(home, 'ringstore.yaml')
  mkdirSync(home)
  const lines = ['\ufeff# As Notepad saves it', 'data: ./state', 'Repair_Delay: 90 s', 'listen:', `  - ${LOOPBACK[1]}`]
  writeFileSync(config, [...lines, `announce: ${announced(3)}`].join('\r\n'))
  const node = workspace.folder(join(home, 'state'))

  async function addressWith(variables, ...args) {
    const running = workspace.spawnWith({ env: { PATH: process.env.PATH, ...variables } }, 'start', '--json', ...args)
    await running.printed('stdout', /\n/)
    await running.kill('SIGINT')
    return JSON.parse(running.stdout).addresses.map((address) => address.replace(/\/p2p\/.*/, ''))
  }

  const inFolder = ['--data', node.dataDir]
  const variables = { RINGSTORE_ANNOUNCE: `${announced(2)}, ${announced(22)}` }
  expect(await addressWith(variables, '--config', config, '--announce', announced(1))).toEqual([announced(1)])
  expect(await addressWith(variables, ...inFolder)).toEqual([announced(2), announced(22)])
  expect(await addressWith({}, ...inFolder)).toEqual([announced(3)])
  writeFileSync(config, lines.join('\n'))
  expect(await addressWith({}, ...inFolder)).toEqual([announced(1)])
  expect(await addressWith({}, ...inFolder, '--unset', 'announce')).toEqual([expect.stringContaining('127.0.0.1')])
})

test.for([
  ['capasity: 10GB', /unknown key "capasity"/],
  ['capacity: 10', /"capacity" in .* cannot be "10".*unit/],
  ['capacity: [1GB, 2GB]', /takes one value/],
  ['capacity = 10GB', /one option on each line/],
  ['trash: 1d\ntrash: 2d', /not YAML or JSON.*line 2/],
  [Buffer.from('zone: büro', 'latin1'), /not in UTF-8/],
  [Buffer.from('\ufeffcapacity: 20MB', 'utf16le'), /not in UTF-8/],
  ['{ "lan": "perhaps" }', /true or false/],
])('the config file %j is refused with the cause', async ([text, cause]) => {
  const workspace = openWorkspace()
  const config = workspace.path('config')
  writeFileSync(config, text)
  expect(await workspace.folder().run('start', ...LOOPBACK, '--config', config)).toMatchObject({
    status: 2,
    stderr: expect.stringMatching(cause),
  })
})

test('a variable that is wrong or unknown is named', async () => {
  const env = { RINGSTORE_TRASH: 'soon', RINGSTORE_CAPASITY: '1GB' }
  const { status, stderr } = await openWorkspace()
    .folder(undefined, { env })
    .run('start', ...LOOPBACK)
  expect(status).toBe(2)
  expect(stderr).toMatch(/RINGSTORE_CAPASITY is not an option[^]*RINGSTORE_TRASH cannot be "soon"/)
})
