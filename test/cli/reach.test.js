import { execFileSync } from 'node:child_process'
import { once } from 'node:events'
import { readFileSync } from 'node:fs'
import { connect } from 'node:net'
import { pipeline } from 'node:stream/promises'
import { createServer } from 'node:tls'
import { expect, onTestFinished, test } from 'vitest'
import { LOOPBACK, Workspace } from '../support/processes.js'

function openWorkspace() {
  const workspace = new Workspace()
  onTestFinished(() => workspace.close())
  return workspace
}

function makeCertificate(workspace) {
  const [cert, key] = [workspace.path('cert'), workspace.path('key')]
  const flags =
    '-x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1'
  execFileSync('openssl', ['req', ...flags.split(' '), '-out', cert, '-keyout', key], { stdio: 'ignore' })
  return { cert, key }
}

/** A client that trusts the certificate stores a value through the member. */
async function expectUsable(workspace, member, cert) {
  const env = { ...process.env, NODE_EXTRA_CA_CERTS: cert }
  const client = workspace.folder(workspace.path('client'), { env })
  await client.start('--join', await member.text('invite', '--role', 'writer'))
  await client.text('kv', 'put', 'greeting', 'hello')
  expect(await member.text('kv', 'get', 'greeting')).toBe('hello')
}

test("a member serves wss with its operator's certificate, also after a restart with no flags", async () => {
  const workspace = openWorkspace()
  const { cert, key } = makeCertificate(workspace)
  const member = workspace.folder()
  await member.start('--listen', '/ip4/127.0.0.1/tcp/0/tls/ws', '--tls-cert', cert, '--tls-key', key)
  await member.process.kill('SIGTERM')
  await member.start()
  expect((await member.json('status')).addresses).toEqual([expect.stringContaining('/tls/ws/')])
  await expectUsable(workspace, member, cert)
})

test('a member behind a reverse proxy is reached at the wss address that it announces', async () => {
  const workspace = openWorkspace()
  const { cert, key } = makeCertificate(workspace)
  const member = await workspace.folder().start('--listen', '/ip4/127.0.0.1/tcp/0/ws')
  const port = Number(/\/tcp\/(\d+)/.exec((await member.json('status')).addresses[0])[1])
  await member.process.kill('SIGTERM')

  const proxy = createServer({ cert: readFileSync(cert), key: readFileSync(key) }, (near) => {
    const far = connect(port, '127.0.0.1')
    void Promise.allSettled([pipeline(near, far), pipeline(far, near)])
  }).listen(0, '127.0.0.1')
  onTestFinished(() => void proxy.close())
  await once(proxy, 'listening')
  await member.start('--announce', `/ip4/127.0.0.1/tcp/${proxy.address().port}/tls/ws`)
  await expectUsable(workspace, member, cert)
})

test('a bad certificate, address or STUN server is refused with the cause', async () => {
  const workspace = openWorkspace()
  const [{ cert, key }, other] = [makeCertificate(workspace), makeCertificate(workspace)]
  const secure = ['--listen', '/ip4/127.0.0.1/tcp/0/tls/ws']
  for (const [flags, message] of [
    [secure, /takes a certificate.*--tls-cert/],
    [[...LOOPBACK, '--announce', '/ip4/0.0.0.0/tcp/4737'], /an address to listen on/],
    [[...LOOPBACK, '--announce', '/ip4/127.0.0.2'], /needs a TCP port/],
    [[...secure, '--tls-cert', cert, '--tls-key', key, '--announce', '/dns/localhost/tcp/4738/ws'], /takes only wss/],
    [[...secure, '--tls-cert', cert, '--tls-key', other.key], /cannot be used.*its own private key/],
    [[...secure, '--tls-cert', `${cert}x`, '--tls-key', key], /--tls-cert is .*cannot be read: no such file/],
    [[...LOOPBACK, '--tls-cert', cert, '--tls-key', key], /No listener uses the certificate/],
    [[...LOOPBACK, '--stun', 'http://stun'], /is not a STUN server such as/],
  ]) {
    expect(await workspace.folder().run('start', ...flags)).toMatchObject({
      status: 1,
      stderr: expect.stringMatching(message),
    })
  }
})

test('doctor explains a node that is not running, one that cannot join, and an invite that is of no use', async () => {
  const workspace = openWorkspace()
  const problem = (pattern) => ({ status: 1, stdout: expect.stringMatching(pattern) })
  const [member, joiner] = [await workspace.startNode(), workspace.folder()]
  const [invite, expired] = [await member.text('invite'), await member.text('invite', '--expires', '1ms')]
  expect(await member.text('doctor')).toMatch(/listens only on loopback[^]*only 1 of its 3 copies/)
  expect(await joiner.json('doctor', invite)).toMatchObject({ healthy: true })
  expect(await joiner.run('doctor', expired)).toMatchObject(problem(/invite expired/))
  expect(await joiner.run('doctor')).toMatchObject(problem(/ringstore start/))

  await member.process.kill()
  await joiner.spawn('start', ...LOOPBACK, '--join', invite).printed('stderr', /Still trying/)
  await expect
    .poll(() => joiner.run('doctor'))
    .toMatchObject(problem(/No member of the ring answered[^]*doctor INVITE/))
  expect(await joiner.run('doctor', invite)).toMatchObject(problem(/refuses the connection[^]*member is running/))
})
