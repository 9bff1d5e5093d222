// Runs `ringstore` as separate processes, just as you would from a shell.
import { execFile, spawn } from 'node:child_process'
import { once } from 'node:events'
import { createInterface } from 'node:readline'
import { fileURLToPath } from 'node:url'
import { promisify } from 'node:util'

const RINGSTORE = fileURLToPath(new URL('../../dist/cli/bin.js', import.meta.url))

export class DemoNode {
  #dataDir
  #signal
  #process
  #exited

  /** The signal cancels whatever the node is waited on for. */
  constructor(dataDir, signal) {
    this.#dataDir = dataDir
    this.#signal = signal
  }

  get pid() {
    return this.#process.pid
  }

  /** Runs `ringstore start` on loopback, and returns its "ready" line. */
  async start(...flags) {
    this.#signal.throwIfAborted()
    const args = this.#args(['start', '--listen', '/ip4/127.0.0.1/tcp/0', ...flags])
    this.#process = spawn(process.execPath, args, { stdio: ['ignore', 'pipe', 'pipe'] })
    this.#exited = once(this.#process, 'close')
    let messages = ''
    this.#process.stderr.on('data', (text) => (messages += text))

    for await (const line of createInterface({ input: this.#process.stdout, signal: this.#signal })) {
      if (line.startsWith('ready')) return line
    }
    this.#signal.throwIfAborted()
    await this.#exited
    throw new Error(`A node exited before it was ready:\n${messages}`)
  }

  /** Runs any other command against this node, and returns what it printed. */
  async run(...command) {
    const { stdout } = await promisify(execFile)(process.execPath, this.#args(command), { signal: this.#signal })
    return stdout.trim()
  }

  async json(...command) {
    return JSON.parse(await this.run(...command, '--json'))
  }

  /** No goodbye and no handover, as if its power had been cut. */
  async kill() {
    this.#process?.kill('SIGKILL')
    await this.#exited
  }

  #args(command) {
    return [RINGSTORE, '--data', this.#dataDir, ...command]
  }
}
