import type { StatePart } from '../../../control/routes/records.ts'
import type { RecordVersion } from '../../../index.ts'
import { note } from '../../output.ts'

/** A record as `--json` shows it, with values in base64. An absent one has no versions and no context. */
export interface RecordJson {
  versions: RecordVersion<string>[]
  context?: string
  stale?: boolean
}

/** Puts states together again from the parts in which they travel. */
export function eachState(onState: (state: RecordJson) => Promise<void>): (part: StatePart) => Promise<void> {
  const versions: RecordJson['versions'] = []
  return async (part) => {
    if ('version' in part) versions.push(part.version)
    else await onState({ versions: versions.splice(0), ...part.end })
  }
}

/** The value that every reader picks, if there is one. */
export function valueOf({ versions: [first] }: RecordJson): Buffer | undefined {
  return first && Buffer.from(first.value, 'base64')
}

export function warnIfConcurrent({ versions }: RecordJson): void {
  if (versions.length < 2) return
  note(
    `warning: The key has ${versions.length} concurrent versions. Without --json only the latest is shown. "kv get KEY --json" gives them all ` +
      'and a context. To resolve them, give that to "kv put KEY VALUE --context CONTEXT".',
  )
}
