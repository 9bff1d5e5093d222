import { codeOf } from '../errors.ts'
import type { Comparison } from './comparison.ts'
import { failureTo, pathOf } from './entries.ts'

/** Makes one change on disk, and says whether that worked. A failure is that of one path, unless it would be every path's. */
export function attempt(comparison: Comparison, key: string, work: () => void): boolean {
  try {
    work()
    return true
  } catch (error) {
    const failure = failureTo('write', comparison.diskPath(key), error)
    if (['ENOSPC', 'EDQUOT', 'EROFS'].includes(codeOf(error) ?? '')) throw failure
    comparison.report.fail(pathOf(key), failure.message)
    return false
  }
}
