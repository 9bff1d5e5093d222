import { spawn } from 'node:child_process'
import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'

/** Far above any step that works. It turns a hang into an error. */
const PROCESS_LIFETIME_MS = 20 * 60 * 1000
const STOP_TIMEOUT_MS = 10_000
const STDERR_TAIL_CHARS = 4000

/** One scenario's folder and processes. Closing it ends them all and removes the folder. */
export class Workspace {
  #folder = mkdtempSync(join(tmpdir(), 'ringstore-bench-'))
  #running = new Set()
  #paths = 0

  /** A path that nothing has used yet. */
  newPath() {
    return join(this.#folder, String(this.#paths++))
  }

  /** Starts Node, or another `command`, with these arguments. `ended` never rejects, and `failure()` explains an end that came too soon. */
  spawn(name, args, { ipc = false, launcher = [], command = process.execPath } = {}) {
    const stdio = ipc ? ['ignore', 'ignore', 'pipe', 'ipc'] : 'pipe'
    // A launcher is a command that becomes Node, as `nsenter` does.
    const [program, ...rest] = [...launcher, command, ...args]
    const child = spawn(program, rest, { stdio, timeout: PROCESS_LIFETIME_MS, killSignal: 'SIGKILL' })
    let stderr = ''
    child.stderr.setEncoding('utf8').on('data', (text) => (stderr = (stderr + text).slice(-STDERR_TAIL_CHARS)))
    child.on('error', (error) => (stderr += error.message))
    const ended = new Promise((resolve) => child.once('close', (code, signal) => resolve(code ?? signal)))
    const running = {
      child,
      ended,
      stderr: () => stderr,
      failure: async () => new Error(`${name} ended with ${await ended}:\n${stderr}`),
      async stop() {
        const timer = setTimeout(() => child.kill('SIGKILL'), STOP_TIMEOUT_MS)
        child.kill('SIGTERM')
        await ended
        clearTimeout(timer)
      },
    }
    this.#running.add(running)
    void ended.then(() => this.#running.delete(running))
    return running
  }

  async close() {
    const running = [...this.#running]
    for (const { child } of running) child.kill('SIGKILL')
    await Promise.all(running.map(({ ended }) => ended))
    rmSync(this.#folder, { recursive: true, force: true })
  }
}
