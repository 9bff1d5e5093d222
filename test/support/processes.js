// Real `ringstore` processes for tests. They run the build in dist/, and listen only on loopback or in a test's own namespace.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdtempSync, realpathSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { fileURLToPath } from 'node:url'
import { ControlClient } from '../../dist/control/client.js'

export const BIN = fileURLToPath(new URL('../../dist/cli/bin.js', import.meta.url))
export const LOOPBACK = ['--listen', '/ip4/127.0.0.1/tcp/0']

/** Runs a command on a pseudo-terminal, whose screen is then its stdout. */
export const ON_TERMINAL = {
  launcher: ['bash', '-c', 'SHELL=/bin/sh exec script -qec "exec ${*@Q}" /dev/null', 'bash'],
}

/** Compiling is a third of what it takes to start a node. */
export const COMPILE_CACHE = fileURLToPath(new URL('../../node_modules/.cache/compiled', import.meta.url))

/** One run of the command line, with what it has printed so far. */
export class CliProcess {
  stderr = ''
  #stdout = []

  /** `launcher` is a command that becomes Node, as `nsenter` does. `nodeFlags` are for Node itself. */
  constructor(args, { launcher = [], nodeFlags = [], ...options } = {}) {
    const [program, ...rest] = [...launcher, process.execPath, ...nodeFlags, BIN, ...args]
    this.child = spawn(program, rest, options)
    this.child.stdout.on('data', (chunk) => this.#stdout.push(chunk))
    this.child.stderr.setEncoding('utf8').on('data', (text) => (this.stderr += text))
    // A command may exit without reading all of its input.
    this.child.stdin.on('error', () => {})
    /** Resolves to `{ status, signal, stdout, stderr, bytes }`, where `bytes` is stdout undecoded. */
    this.exited = once(this.child, 'close').then(([status, signal]) => {
      return { status, signal, stdout: this.stdout, stderr: this.stderr, bytes: Buffer.concat(this.#stdout) }
    })
  }

  get stdout() {
    return Buffer.concat(this.#stdout).toString()
  }

  /** Waits until `stream`, 'stdout' or 'stderr', matches. It fails if the process exits first. */
  async printed(stream, pattern) {
    while (!pattern.test(this[stream])) {
      const gone = await Promise.race([once(this.child[stream], 'data').then(() => false), this.exited])
      if (gone && !pattern.test(this[stream])) throw new Error(`It exited before printing ${pattern}:\n${this.stderr}`)
    }
  }

  async kill(signal = 'SIGKILL') {
    this.child.kill(signal)
    return this.exited
  }
}

/** A data folder, and the commands that can be run on it. */
export class NodeFolder {
  /** The latest `start`. */
  process
  #workspace
  #options

  constructor(workspace, dataDir, options) {
    this.#options = options
    this.#workspace = workspace
    this.dataDir = dataDir
  }

  spawn(...args) {
    return this.#workspace.spawnWith(this.#options, '--data', this.dataDir, ...args)
  }

  /** Runs `start` with just these flags, and waits until it is ready. A first start must include `LOOPBACK`. */
  async start(...flags) {
    this.process = this.spawn('start', ...flags)
    await this.process.printed('stdout', /^ready.*\n/m)
    return this
  }

  /** Runs a command to its end, whatever its exit status. */
  async run(...args) {
    return this.feed('', ...args)
  }

  async feed(input, ...args) {
    const command = this.spawn(...args)
    command.child.stdin.end(input)
    return command.exited
  }

  /** The trimmed output of a command that has to succeed. */
  async text(...args) {
    const { status, stdout, stderr } = await this.run(...args)
    if (status !== 0) throw new Error(`"${args[0]}" exited with ${status}:\n${stderr}`)
    return stdout.trim()
  }

  async json(...args) {
    return JSON.parse(await this.text(...args, '--json'))
  }

  /** What `status` gives. It spares a process, unless the node is in a namespace of its own. */
  async status() {
    if (this.#options.launcher !== undefined) return this.json('status')
    const signal = AbortSignal.timeout(60_000)
    return (await ControlClient.connect(this.dataDir, signal)).call('status', {}, signal)
  }
}

/** A temporary folder, and every process started in it. `close` kills the one and removes the other. */
export class Workspace {
  root = realpathSync(mkdtempSync(join(tmpdir(), 'ringstore-test-')))
  #processes = []
  #names = 0

  /** A path that nothing has used yet. */
  path(name) {
    return join(this.root, `${name}-${++this.#names}`)
  }

  spawn(...args) {
    return this.spawnWith({}, ...args)
  }

  spawnWith(options, ...args) {
    const env = { ...process.env, NODE_COMPILE_CACHE: COMPILE_CACHE, RINGSTORE_DATA: join(this.root, 'default') }
    const started = new CliProcess(args, { cwd: this.root, env, ...options })
    this.#processes.push(started)
    return started
  }

  /** `options` go to each `CliProcess` that is run on the folder. */
  folder(dataDir = this.path('node'), options = {}) {
    return new NodeFolder(this, dataDir, options)
  }

  async startNode(...flags) {
    return this.folder().start(...LOOPBACK, ...flags)
  }

  /** Starts a ring, and waits until each of its nodes has settled and knows of all the others. */
  async startRing(size, ...flags) {
    const founder = await this.startNode(...flags)
    const invite = await founder.text('invite')
    const joiners = Array.from({ length: size - 1 }, async () => this.startNode('--join', invite, ...flags))
    const nodes = [founder, ...(await Promise.all(joiners))]
    for (const node of nodes) {
      const settled = ({ members, phase }) => members === size && phase === 'settled'
      while (!settled(await node.status())) await sleep(50)
    }
    return nodes
  }

  async close() {
    await Promise.all(this.#processes.map(async (started) => started.kill()))
    rmSync(this.root, { recursive: true, force: true })
  }
}
