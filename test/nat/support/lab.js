// Real `ringstore` processes on the machines of a sealed internet, started with no flags but the test's own.
import { expect, onTestFinished } from 'vitest'
import { expectOneRing, openWorkspace } from '../../faults/support/rings.js'
import { Internet } from './internet.js'

export function openLab() {
  const internet = new Internet()
  onTestFinished(() => internet.close())
  const workspace = openWorkspace()
  const nodeOn = ({ launcher }, options) => workspace.folder(workspace.path('node'), { launcher, ...options })

  /** Founds a ring on the first host, and has the others join. `options` go to each process. */
  async function startRing(hosts, { flags = [], ...options } = {}) {
    const nodes = hosts.map((host) => nodeOn(host, options))
    await nodes[0].start(...flags)
    const invite = await nodes[0].text('invite')
    await Promise.all(nodes.slice(1).map((node) => node.start('--join', invite)))
    await expectOneRing(nodes)
    return nodes
  }
  return { internet, workspace, nodeOn, startRing }
}

export async function expectReach(node, reach) {
  await expect.poll(async () => (await node.json('status')).reach).toMatchObject(reach)
}

/** What a machine has received from the internet. */
export async function receivedBytes(host) {
  const [link] = JSON.parse((await host.run('ip', '-json', '-statistics', 'link', 'show', 'wan')).stdout)
  return link.stats64.rx.bytes
}
