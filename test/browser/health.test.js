import { expect, onTestFinished, test } from 'vitest'
import { ControlServer } from '../../dist/control/server.js'
import { newLoginCode } from '../../dist/dashboard/login-codes.js'
import { createTestnet } from '../../dist/service/testnet.js'
import { launch } from './support/chromium.js'

test('the dashboard shows warnings, and says that data is lost until that is acknowledged', async () => {
  const [browser, net] = await Promise.all([launch(), createTestnet(3, { replicas: 1, repairDelayMs: 300_000 })])
  const [node, , doomed] = net.nodes
  const server = await ControlServer.listen({ host: '127.0.0.1', port: 0, node: () => node, onLeft() {} })
  onTestFinished(() => Promise.all([browser.close(), server.close(), net.stop()]))
  const page = await browser.newPage()
  await page.goto(`${server.access.url}/ui/#${newLoginCode(server.access.token, 60_000)}`)
  const textOf = (selector) => expect.poll(() => page.textContent(selector))
  await textOf('#health').toBe('All data has its one copy.')
  expect(await page.isVisible('#warnings')).toBe(false)

  await doomed.stop()
  await node.forget(doomed.libp2p.peerId.toString())
  node.libp2p.services.store.run.session.onError(new Error('<b>EIO</b>'))
  await textOf('#health').toMatch(/^Data may be lost/)
  await textOf('#warnings').toContain('The last was "<b>EIO</b>"')
  expect(await page.title()).toBe('Ringstore: data lost')

  await node.losses.acknowledge()
  await textOf('#health').toBe('All data has its one copy.')
})
