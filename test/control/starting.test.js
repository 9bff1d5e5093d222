import { once } from 'node:events'
import { connect } from 'node:net'
import { afterEach, beforeEach, expect, onTestFinished, test, vi } from 'vitest'
import { publishAccess, readAccess } from '../../src/control/access.ts'
import { ControlClient } from '../../src/control/client.ts'
import { STARTING } from '../../src/control/limits.ts'
import { ControlServer } from '../../src/control/server.ts'
import { Workspace } from '../support/processes.js'

const { signal } = new AbortController()

let workspace
beforeEach(() => void (workspace = new Workspace()))
afterEach(() => workspace.close())

/** A server that has the port of a killed node, whose token is still in the data folder. */
async function restarted(isStarting) {
  const node = { status: async () => ({ members: 1 }) }
  const server = await ControlServer.listen({ host: '127.0.0.1', port: 0, node: () => node, isStarting })
  onTestFinished(() => server.close())
  await publishAccess(workspace.root, { ...server.access, token: 'of the killed node' })
  return server
}

async function statusOf(dataDir) {
  return (await ControlClient.connect(dataDir, signal)).call('status', {}, signal)
}

test('a command waits for a node that is starting on the port of one that was killed', async () => {
  const isStarting = vi.fn(() => true)
  const server = await restarted(isStarting)
  const status = statusOf(workspace.root)
  await expect.poll(() => isStarting.mock.calls.length).toBeGreaterThan(1)
  await publishAccess(workspace.root, server.access)
  expect(await status).toEqual({ members: 1 })
})

test('a node that takes too long to start is named, and the command is "unavailable"', async () => {
  vi.useFakeTimers({ toFake: ['performance'] })
  onTestFinished(() => vi.useRealTimers())
  await restarted(() => {
    vi.advanceTimersByTime(STARTING.waitMs)
    return true
  })
  await expect(statusOf(workspace.root)).rejects.toMatchObject({
    name: 'UnavailableError',
    message: expect.stringMatching(`still starting .* process ${process.pid}`),
  })
})

test('a running node of another folder is a stranger, and is not waited for', async () => {
  await restarted(() => false)
  await expect(statusOf(workspace.root)).rejects.toThrow(/Another program has its port/)
})

test('after kill -9, a command reaches the next node as soon as that has its port', async () => {
  const node = await workspace.startNode()
  const { port } = new URL((await readAccess(node.dataDir)).url)
  await node.process.kill()
  const { pid } = node.spawn('start').child
  async function isOpen() {
    const socket = connect(port, '127.0.0.1')
    await once(socket, 'connect').finally(() => socket.destroy())
    return true
  }
  await expect.poll(isOpen, { interval: 5 }).toBe(true)
  const client = await ControlClient.connect(node.dataDir, signal)
  client.close()
  expect(client.access.pid).toBe(pid)
})
