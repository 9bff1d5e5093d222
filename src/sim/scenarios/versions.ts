import { VersionWork } from '../stack/version-work.ts'
import type { SimInput, SimResult } from './input.ts'
import { runStack } from './stack.ts'

/** The `versions` scenario: a volume that keeps and expires the versions of its objects, under the faults of `stack`. */
export function runVersions(input: SimInput): Promise<SimResult> {
  return runStack(input, [(context) => new VersionWork(context)])
}
