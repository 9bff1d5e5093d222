import { writeFileSync } from 'node:fs'
import { expect, test } from 'vitest'
import { addFolder, expectOneRing, expectReadable } from '../faults/support/rings.js'
import { expectReach, openLab } from './support/lab.js'

test('a cloud machine learns its public address, and can then be joined there', async () => {
  const { internet, nodeOn } = openLab()
  const [[cloud], [home], [other]] = await Promise.all(['cloud', 'cone', 'cone'].map((kind) => internet.behind(kind)))
  const [founder, first, second] = [cloud, home, other].map((host) => nodeOn(host))
  await founder.start()
  const invite = await founder.text('invite')
  const { status, stdout } = await first.run('doctor', invite)
  expect(status).toBe(1)
  expect(stdout).toMatch(/does not answer[^]*All are private addresses.*--announce/)

  await first.start('--join', invite, '--bootstrap', `/ip4/${cloud.publicAddress}/tcp/4737`)
  await expectReach(founder, { state: 'direct', observedAddress: cloud.publicAddress })
  await expect.poll(async () => (await second.run('doctor', await founder.text('invite'))).status).toBe(0)
  await second.start('--join', await founder.text('invite'))
  await expectOneRing([founder, first, second])
})

test('a ring works over IPv6 alone, with no flags', async () => {
  const { internet, workspace, startRing } = openLab()
  const hosts = [await internet.publicHost(), await internet.publicHost()]
  for (const host of hosts) await host.run('ip', '-4', 'address', 'flush', 'dev', 'wan')
  const [first, second] = await startRing(hosts, { flags: ['--replicas', '1'] })
  await expectReach(second, { state: 'direct', observedAddress: hosts[1].address6 })
  await expectReadable(first, await addFolder(workspace, second))
})

test('a member that announces only a DNS name is joined, relays and answers STUN under it', async () => {
  const { internet, workspace, startRing } = openLab()
  const hosts = [await internet.publicHost(), ...(await internet.behind('cone')), ...(await internet.behind('cone'))]
  const names = workspace.path('hosts')
  writeFileSync(names, `127.0.0.1 localhost\n${hosts[0].address} ring.test\n`)
  const withNames = ['unshare', '--mount', 'sh', '-c', 'mount --bind "$0" /etc/hosts && exec "$@"', names]
  const named = hosts.map(({ launcher }) => ({ launcher: [...launcher, ...withNames] }))

  const [open, hidden] = await startRing(named, { flags: ['--announce', '/dns4/ring.test/tcp/4737'] })
  await expectReach(open, { state: 'direct' })
  await expectReach(hidden, { state: 'relayed', connections: { webrtc: 1 } })
})

test('with --lan a joiner finds a member that is not where the invite says, and without it no member speaks mDNS', async () => {
  const { internet, nodeOn } = openLab()
  const hosts = await internet.behind('cone', 2)
  const [founder, joiner] = hosts.map((host) => nodeOn(host))
  await founder.start('--listen', '/ip4/0.0.0.0/tcp/5001')
  const invite = await founder.text('invite')
  expect((await hosts[0].run('ss', '--udp', '--all', '--no-header')).stdout).toBe('')
  await founder.process.kill('SIGTERM')

  await founder.start('--listen', '/ip4/0.0.0.0/tcp/5002', '--lan')
  await joiner.start('--join', invite, '--lan')
  await expectOneRing([founder, joiner])
  expect(await joiner.process.kill('SIGTERM')).toMatchObject({ status: 0 })
})

test('a member that restarts behind another NAT with the same key is found there', async () => {
  const { internet, workspace, startRing } = openLab()
  const hosts = [await internet.publicHost(), await internet.publicHost(), ...(await internet.behind('cone'))]
  const [open, mover, hidden] = await startRing(hosts, { flags: ['--replicas', '1'] })
  const folder = await addFolder(workspace, open)

  await mover.process.kill()
  const [{ launcher }] = await internet.behind('symmetric')
  const moved = await workspace.folder(mover.dataDir, { launcher }).start()
  await expectReach(moved, { state: 'relayed' })
  await expectOneRing([open, moved, hidden])
  await expectReadable(hidden, folder)
})
