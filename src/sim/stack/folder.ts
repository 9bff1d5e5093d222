import { STAGE_PREFIX } from '../../sync/index.ts'
import type { Machine, Process } from '../machine.ts'
import { SimulatedFiles } from './file-system.ts'
import type { Write } from './model.ts'
import { valueIn } from './workload.ts'

export const ROOT = '/work'
export const DATA_DIR = '/node'

/** A save or a deletion, and the value that was at its path. */
export interface Edit {
  write: Write
  path: string
  old: string | undefined
}

/** One machine's copy of a synced folder, and what its user knows of it. */
export class Folder {
  readonly fs: SimulatedFiles
  /** A push or pull is under way. */
  busy = false
  /** By path, the values that its user has saved there or been told were pulled, the newest last. */
  readonly shown = new Map<string, string[]>()
  /** The user's changes that no push has taken yet. */
  unpushed: Edit[] = []
  private process: Process

  constructor(readonly machine: Machine) {
    this.process = machine.process!
    this.fs = new SimulatedFiles(() => this.process.clock)
    for (const path of [ROOT, `${ROOT}/notes`, DATA_DIR]) this.fs.makeFolder(path, 0o755)
    this.fs.save(`${DATA_DIR}/key`, new Uint8Array(1))
  }

  /**
   * Call it before each use. If the machine has restarted since the last use, this decides how it stopped: usually by a
   * power cut, which may undo what was not flushed, and otherwise by a kill, which leaves the files as they are.
   */
  resume(): void {
    if (this.machine.process === this.process) return
    this.process = this.machine.process!
    this.busy = false
    if (this.process.clock.random() < 0.8) this.fs.cutPower()
  }

  /** The value in each file, by path. The temporary files of a pull are left out. */
  values(): Map<string, string> {
    const files = [...this.fs.filesUnder(ROOT)].filter(([path]) => !path.includes(STAGE_PREFIX))
    return new Map(files.map(([path, content]) => [path, valueIn(content)]))
  }

  /**
   * A pull fetches whatever the folder lacks, so it may restore a file whose deletion was not pushed yet. The checks
   * would take the restored file for a step back. So this forgets the deletion, and the unpushed edits before it at
   * that path.
   */
  noteRestored(): void {
    const here = this.values()
    const last = new Map(this.unpushed.map(({ path, write }) => [path, write]))
    for (const [path, { value }] of last) {
      if (value !== undefined || !here.has(path)) continue
      const undone = this.unpushed.filter((edit) => edit.path === path)
      this.unpushed = this.unpushed.filter((edit) => edit.path !== path)
      const shown = this.shown.get(path) ?? []
      this.shown.set(
        path,
        shown.filter((each) => undone.every(({ write }) => write.value !== each)),
      )
    }
  }

  /** Records that the user has seen this value at this path. */
  show(path: string, value: string): void {
    const before = this.shown.get(path) ?? []
    if (before.at(-1) !== value) this.shown.set(path, [...before, value])
  }
}
