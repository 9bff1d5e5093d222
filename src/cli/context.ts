import type { Command } from 'commander'
import { ControlClient, type CallRequest } from '../control/client.ts'
import type { ResultOf, RouteName } from '../control/routes/index.ts'
import { withFlags } from './option-flags.ts'
import { jsonText, print, note } from './output.ts'

interface GlobalOptions {
  dataDir: string
  json: boolean
}

/** What every command gets: the global options, a way to the node, and a way to give its result. */
export class Context {
  /** Aborts on Ctrl-C, SIGTERM and SIGHUP. */
  readonly signal: AbortSignal
  /** How long the command may take to wind down after that. */
  stopDeadlineMs = 15_000
  /** The command that is running, once the arguments have been parsed. */
  command: Command | undefined
  private readonly options: () => GlobalOptions

  /** The options are read when they are used, as commands are set up before the arguments are parsed. */
  constructor(signal: AbortSignal, options: () => GlobalOptions) {
    this.signal = signal
    this.options = options
  }

  get dataDir(): string {
    return this.options().dataDir
  }

  get json(): boolean {
    return this.options().json
  }

  async connect(): Promise<ControlClient> {
    return ControlClient.connect(this.dataDir, this.signal)
  }

  /** Makes one call to the node that runs on the data folder. */
  async call<Name extends RouteName>(name: Name, request: CallRequest<Name> = {}): Promise<ResultOf<Name>> {
    return (await this.connect()).call(name, request, this.signal)
  }

  /** A text from the library, with the options that it names shown as flags. */
  withFlags(text: string): string {
    return withFlags(text, this.command)
  }

  /** Prints a message from the library, a mount or a push on stderr. */
  notice(message: string): void {
    note(this.withFlags(message))
  }

  /** Prints a command's result: the value with `--json`, and otherwise the lines. */
  async result(value: object, lines: string[]): Promise<void> {
    const chosen = this.json ? [jsonText(value)] : lines
    if (chosen.length > 0) await print(`${chosen.join('\n')}\n`)
  }
}
