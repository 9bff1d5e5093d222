import { once } from 'node:events'
import { createServer } from 'node:net'

export const HOST = '127.0.0.1'

/** Has the server listen on any free port, and returns that port. */
export async function listen(server) {
  await once(server.listen(0, HOST), 'listening')
  return server.address().port
}

/** For a program that must be told its port before it starts. */
export async function freePort() {
  const server = createServer()
  const port = await listen(server)
  await once(server.close(), 'close')
  return port
}
