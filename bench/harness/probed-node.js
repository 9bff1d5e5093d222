import { fork } from 'node:child_process'
import { once } from 'node:events'
import { createInterface } from 'node:readline'
import { text } from 'node:stream/consumers'
import { fileURLToPath } from 'node:url'

const BIN = fileURLToPath(new URL('../../dist/cli/bin.js', import.meta.url))
const PROBE = new URL('probe.js', import.meta.url).href
const LOOPBACK = ['--listen', '/ip4/127.0.0.1/tcp/0', '--http', '127.0.0.1:0']
const ANSWER_TIMEOUT_MS = 60_000
const STDERR_TAIL_CHARS = 4000

/**
 * Runs `ringstore start` with a probe in it. It has to outlive a workspace's limit on a process, so the caller kills
 * it. It also ends when the benchmark does.
 */
export async function startProbedNode(workspace, flags) {
  const data = ['--data', workspace.newPath()]
  const child = fork(BIN, ['start', '--json', ...data, ...LOOPBACK, ...flags], {
    execArgv: ['--expose-gc', '--import', PROBE],
    silent: true,
  })
  let stderr = ''
  child.stderr.setEncoding('utf8').on('data', (more) => (stderr = (stderr + more).slice(-STDERR_TAIL_CHARS)))
  child.on('error', (error) => (stderr += error.message))
  const ended = new Promise((resolve) => child.once('close', resolve))
  const kill = () => (child.kill('SIGKILL'), ended)

  async function next(emitter, event) {
    try {
      return (await once(emitter, event, { signal: AbortSignal.timeout(ANSWER_TIMEOUT_MS) }))[0]
    } catch (cause) {
      await kill()
      throw new Error(`A node that should stay up does not answer.\n${stderr}`, { cause })
    }
  }

  const { http } = JSON.parse(await next(createInterface(child.stdout), 'line'))
  return {
    kill,
    probe: () => (child.send('probe'), next(child, 'message')),
    /** These two start no process, and leave no connection open to be counted. */
    health: async () => (await fetch(`${http}/health`, { headers: { connection: 'close' } })).json(),
    async metric(name) {
      const page = await (await fetch(`${http}/metrics`, { headers: { connection: 'close' } })).text()
      return Number(new RegExp(`^${name}\\S* (\\S+)$`, 'm').exec(page)[1])
    },
    async ask(args) {
      const command = workspace.spawn(`ringstore ${args[0]}`, [BIN, ...args, ...data])
      const output = await text(command.child.stdout)
      if ((await command.ended) !== 0) throw await command.failure()
      return output.trim()
    },
  }
}
