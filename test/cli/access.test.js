// One family's ring, from sharing to a stolen laptop. Each test goes on from the one before.
import { afterAll, beforeAll, expect, test, vi } from 'vitest'
import { ON_TERMINAL, Workspace } from '../support/processes.js'

const workspace = new Workspace()
let laptop, desk, aunt, secret, keptId

const failure = (status, message) => ({ status, stdout: '', stderr: expect.stringMatching(message) })

beforeAll(async () => {
  laptop = await workspace.startNode('--name', 'laptop')
  const invite = await laptop.text('invite')
  ;[desk, aunt] = await Promise.all(
    ['desk', 'aunt'].map((name) => workspace.startNode('--name', name, '--join', invite)),
  )
  for (const node of [laptop, desk, aunt]) await vi.waitUntil(async () => (await node.status()).members === 3, 45_000)
  await Promise.all([laptop.text('volume', 'create', 'photos'), laptop.text('space', 'create', 'diary')])
})
afterAll(() => workspace.close())

test('doctor reminds of the secret until it is forgotten, and the secret adds a device', async () => {
  expect(await laptop.text('doctor')).toMatch(/secret --forget[^]*Only one member, laptop/)
  secret = await laptop.text('secret')
  await laptop.text('secret', '--forget')
  await desk.feed(secret, 'recover')
  const [doctor, devices] = await Promise.all([laptop.text('doctor'), desk.text('devices')])
  expect(doctor).not.toMatch(/secret/)
  expect(devices).toMatch(/laptop +member +in use.*\n.*desk +member +this device/)
})

test('an admin names another, and needs the secret to keep fewer copies', async () => {
  expect(await aunt.run('expel', 'desk', '--yes')).toMatchObject(failure(1, /Only an admin/))
  await desk.text('admin', 'add', 'aunt')
  expect(await aunt.text('admin', 'ls')).toMatch(/laptop.*\n.*\(you\) +aunt/)
  expect(await desk.text('admin', 'rm', 'aunt')).toMatch(/aunt.*no longer/)
  expect(await Promise.all([desk.run('replicas', '2'), desk.run('replicas', '2', '--secret', secret)])).toMatchObject([
    failure(1, /Give --secret/),
    failure(2, /--secret takes no value/),
  ])
  expect(await desk.feed(secret, 'replicas', '2', '--secret')).toMatchObject({ status: 0, stdout: '2\n' })
})

test('a token is listed under its name, and once revoked its holder is told so', async () => {
  const [token] = await Promise.all([
    laptop.text('volume', 'share', 'photos', '--name', 'Aunt May', '--expires', '7d'),
    laptop.text('space', 'share', 'diary', '--name', 'editor', '--write'),
  ])
  const [{ shares }] = await Promise.all([
    desk.json('space', 'shares', 'diary'),
    aunt.text('volume', 'open', token, 'pics'),
  ])
  expect(shares).toMatchObject([{ name: 'editor', write: true, state: 'valid' }])
  keptId = shares[0].id
  expect(await desk.text('volume', 'unshare', 'photos', 'aunt may')).toMatch(/^Revoked .*Aunt May/)
  expect(await aunt.text('volume', 'ls')).toBe('private  revoked  pics')
  expect(await aunt.json('volume', 'rm', 'pics')).toEqual({ freed: false })
})

test('a thief deletes a space and expels the owner, who wins with the secret and gets it back', async () => {
  await laptop.text('kv', 'put', 'day', 'sunny', '--space', 'diary')
  const [preview, question] = await Promise.all([
    desk.run('expel', 'laptop', '--keep', keptId),
    laptop.run('space', 'rm', 'diary'),
  ])
  expect(preview).toMatchObject(failure(1, /stays +aunt[^]*stays .* editor[^]*--secret[^]*Nothing was changed.*--yes/))
  expect(question).toMatchObject(failure(1, /This deletes "diary".*--yes/))

  await laptop.text('space', 'rm', 'diary', '--yes')
  await laptop.text('expel', 'desk', '--yes')
  await desk.process.printed('stderr', /has been expelled from the ring/)
  expect(await desk.run('expel', 'laptop', '--yes')).toMatchObject(failure(1, /Add --secret/))

  const expel = workspace.folder(desk.dataDir, ON_TERMINAL).spawn('expel', 'laptop', '--secret')
  await expel.printed('stdout', /Paste the recovery secret/)
  expel.child.stdin.write(`${secret}\n`)
  await expel.printed('stdout', /Expel it\?/)
  expel.child.stdin.write('y\n')
  expect(await expel.exited).toMatchObject({
    status: 0,
    stdout: expect.stringMatching(/Expelled laptop[^]*space undelete/),
  })
  expect(expel.stdout).not.toContain(secret.slice(20))

  await desk.text('space', 'undelete', 'diary')
  const [{ versions }, { devices }] = await Promise.all([
    desk.json('kv', 'get', 'day', '--space', 'diary'),
    desk.json('devices'),
  ])
  expect(devices).toMatchObject([{ expelled: true }, { self: true, expelled: false }])
  expect(versions).toMatchObject([{ value: btoa('sunny'), author: { device: devices[1].id } }])
})

test('no report on the expelled node calls it healthy', async () => {
  await laptop.process.printed('stderr', /This node has been expelled/)
  const reports = await Promise.all(['status', 'doctor', 'members'].map((command) => laptop.run(command)))
  const stdout = expect.stringContaining('This node has been expelled')
  expect(reports).toMatchObject([0, 1, 1].map((status) => ({ status, stdout })))
  expect((await fetch(`${(await laptop.json('status')).http}/health?only=serving`)).status).toBe(503)
})
