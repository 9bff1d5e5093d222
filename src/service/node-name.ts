import type { RingstoreInit } from './api.ts'
import { machineName } from './home.ts'

/**
 * The name that was given, or else the machine's for a node that stays on it. Any stranger can join an open ring and
 * read the names there, so a node has none in one unless it is given one.
 */
export function nameOfNode(
  { name, dataDir }: RingstoreInit,
  { open, member }: { open: boolean; member: boolean },
): string | undefined {
  if (name !== undefined) return name.trim().normalize()
  return !open && (member || dataDir !== undefined) ? machineName() : undefined
}
