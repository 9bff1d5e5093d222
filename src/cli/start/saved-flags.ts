import { join } from 'node:path'
import { InvalidInputError } from '../../errors.ts'
import { readIfPresent, writePrivateJson } from '../../private-files.ts'
import { describeFailure } from '../../system-errors.ts'
import { note } from '../output.ts'
import { flagOf, OPTIONS, type OptionName, type Texts } from './options.ts'
import type { OptionSource } from './sources.ts'

const FLAGS_FILE = 'flags.json'

interface Saved {
  flags: Texts
  /** The port that each HTTP listener last had, to be tried first when any free port will do. */
  ports: Record<string, number>
  /** The node has left its ring, and has not been started since. */
  left?: true | undefined
}

/** The flags of earlier starts. What came from the environment or a config file is not among them. */
export class SavedFlags {
  private constructor(
    private readonly path: string,
    private saved: Saved,
    /** The flags that are to be forgotten. */
    private readonly unset: OptionName[],
  ) {}

  static async load(dataDir: string, unset: OptionName[]): Promise<SavedFlags> {
    const path = join(dataDir, FLAGS_FILE)
    const text = (await readIfPresent(path)) ?? '{}'
    try {
      const { flags = {}, ports = {}, left } = JSON.parse(text) as Partial<Saved>
      const lists = Object.values(flags).every((texts) => texts.every((item) => typeof item === 'string'))
      if (lists && Object.values(ports).every(Number.isInteger))
        return new SavedFlags(path, { flags, ports, left }, unset)
    } catch {
      // It has some other shape.
    }
    throw new InvalidInputError(`${path} is damaged. Delete it, and give "start" its flags again.`)
  }

  get source(): OptionSource {
    const kept = Object.entries(this.saved.flags).filter(([name]) => !this.unset.includes(name as OptionName))
    return { texts: Object.fromEntries(kept), label: (name) => `The remembered --${flagOf(name)}` }
  }

  get ports(): Saved['ports'] {
    return this.saved.ports
  }

  /** Ports are saved only once a start has founded a ring, or has saved an invite to one. */
  get hasRing(): boolean {
    return Object.keys(this.ports).length > 0 && this.saved.left !== true
  }

  /** Call it only with flags that have worked, so that a mistake does not outlive its command. */
  async remember(given: Texts, ports: Saved['ports']): Promise<void> {
    const flags = this.source.texts
    for (const [name, { once }] of OPTIONS) if (!once && given[name] !== undefined) flags[name] = given[name]
    await this.save({ flags, ports: { ...this.ports, ...ports } })
  }

  rememberLeaving(): Promise<void> {
    return this.save({ ...this.saved, left: true })
  }

  private async save(next: Saved): Promise<void> {
    if (JSON.stringify(next) === JSON.stringify(this.saved)) return
    try {
      await writePrivateJson(this.path, next)
      this.saved = next
    } catch (error) {
      note(`warning: The flags could not be saved, so give them again at the next start. ${describeFailure(error)}`)
    }
  }
}
