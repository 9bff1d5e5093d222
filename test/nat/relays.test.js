import { expect, test } from 'vitest'
import { addFolder, expectCopies, expectOneRing, expectReadable } from '../faults/support/rings.js'
import { expectReach, openLab } from './support/lab.js'

const WITHOUT_WEBRTC = ['--import', new URL('support/without-webrtc.js', import.meta.url).href]

test('killing one of two public members loses nothing, and both hidden ones are reachable again', async () => {
  const { internet, workspace, nodeOn, startRing } = openLab()
  const hosts = [await internet.publicHost(), await internet.publicHost()]
  hosts.push(...(await internet.behind('symmetric')), ...(await internet.behind('symmetric')))
  const [doomed, survivor, ...hidden] = await startRing(hosts, { flags: ['--repair-delay', '5s'] })
  for (const node of hidden) await expectReach(node, { relays: [expect.any(String), expect.any(String)] })
  const before = await addFolder(workspace, hidden[0])

  await doomed.process.kill()
  const { peerId } = await survivor.json('status')
  for (const node of hidden) await expectReach(node, { state: 'relayed', relays: [peerId] })
  await expectOneRing([survivor, ...hidden])
  const after = await addFolder(workspace, hidden[1])
  await expectCopies(hidden[0], 3, before, after)

  // A newcomer has no old connection to go by, and every block has a copy on both hidden members.
  const newcomer = nodeOn((await internet.behind('cone'))[0])
  await newcomer.start('--join', await hidden[0].text('invite', '--role', 'writer'))
  await expectCopies(newcomer, 3, before, after)
  await expectReadable(newcomer, before, after)
})

test('hidden members find each other again when their only relay restarts, or is down as they start', async () => {
  const { internet, workspace, startRing } = openLab()
  const hosts = [
    await internet.publicHost(),
    ...(await internet.behind('symmetric')),
    ...(await internet.behind('cone')),
  ]
  const nodes = await startRing(hosts, { flags: ['--replicas', '1'] })
  const [relay, stays, restarts] = nodes
  await expectReach(stays, { state: 'relayed' })
  const folder = await addFolder(workspace, stays)

  await Promise.all([relay.process.kill(), restarts.process.kill()])
  await restarts.start()
  await expectReach(stays, { state: 'unreachable' })
  expect(await stays.run('doctor')).toMatchObject({
    status: 1,
    stdout: expect.stringMatching(/No member relays for it/),
  })

  await relay.start()
  for (const node of [stays, restarts]) await expectReach(node, { state: 'relayed' })
  await expectOneRing(nodes)
  for (const node of [stays, restarts]) await expectReadable(node, folder)
})

test('without the WebRTC module, members behind cone NATs use the relay, and doctor says why', async () => {
  const { internet, workspace, startRing } = openLab()
  const hosts = [await internet.publicHost(), ...(await internet.behind('cone')), ...(await internet.behind('cone'))]
  const [, ...hidden] = await startRing(hosts, { flags: ['--replicas', '1'], nodeFlags: WITHOUT_WEBRTC })
  await expectReadable(hidden[1], await addFolder(workspace, hidden[0]))
  const reports = async () => (await Promise.all(hidden.map((node) => node.text('doctor')))).join()
  await expect.poll(reports).toMatch(/behind a NAT[^]*WebRTC could not be loaded/)
})

test('two members behind one NAT talk directly, and neither takes that for being reachable', async () => {
  const { internet, startRing } = openLab()
  const [open, ...hidden] = await startRing([await internet.publicHost(), ...(await internet.behind('symmetric', 2))])
  const relays = [(await open.json('status')).peerId]
  for (const node of hidden) await expectReach(node, { state: 'relayed', relays, connections: { direct: 2 } })
})
