// Node's errors from system calls, in words for a user. Browsers never load this file.

import { getSystemErrorMap } from 'node:util'
import { codeOf, messageOf } from './errors.ts'

export function hasCode(error: unknown, ...codes: string[]): boolean {
  return codes.includes(codeOf(error) ?? '')
}

/** What went wrong, without the system call and the code that Node puts in its messages. */
export function describeFailure(error: unknown): string {
  const { path } = error as NodeJS.ErrnoException
  return path === undefined ? systemReason(error) : `${JSON.stringify(path)}: ${systemReason(error)}.`
}

/** Says what was being done when a system call failed. Other errors say that themselves. */
export function explained(error: unknown, doing: string): unknown {
  const isSystemError = error instanceof Error && 'syscall' in error
  return isSystemError ? new Error(`${doing}: ${systemReason(error)}.`, { cause: error }) : error
}

export function systemReason(error: unknown): string {
  const { errno } = error as NodeJS.ErrnoException
  return (errno === undefined ? undefined : getSystemErrorMap().get(errno)?.[1]) ?? messageOf(error)
}
