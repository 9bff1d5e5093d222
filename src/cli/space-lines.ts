import type { SpaceInfo } from '../index.ts'
import { aligned, shownName } from './output.ts'

export function spaceLines(spaces: (SpaceInfo & { revoked?: true | undefined })[]): string[] {
  return aligned(
    spaces.map((space) => [
      space.public ? 'public' : 'private',
      space.revoked ? 'revoked' : space.writable ? 'read-write' : 'read-only',
      shownName(space.name ?? '-'),
    ]),
  )
}
