import type { SpaceInfo } from '../index.ts'
import { aligned, shownName } from './output.ts'

export function spaceLines(spaces: SpaceInfo[]): string[] {
  return aligned(
    spaces.map((space) => [
      space.public ? 'public' : 'private',
      space.revoked ? 'revoked' : space.writable ? 'read-write' : 'read-only',
      shownName(space.name ?? '-'),
    ]),
  )
}
