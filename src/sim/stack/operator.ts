import type { World } from '../world.ts'

export function lossesKnownTo(_world: World): string[] {
  return []
}
