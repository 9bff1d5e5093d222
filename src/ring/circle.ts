import { countWhile } from './bisect.ts'
import type { Id } from './id.ts'
import type { Position } from './member.ts'

export const CLOCKWISE = 1
export const ANTICLOCKWISE = -1
export type Direction = typeof CLOCKWISE | typeof ANTICLOCKWISE

/** A set of positions in ring order. Changes are gathered and applied at the next walk, so a large batch is cheap. */
export class Circle {
  private sorted: Position[] = []
  private readonly added = new Set<readonly Position[]>()
  private readonly removed = new Set<Position>()

  add(positions: readonly Position[]): void {
    if (this.removed.has(positions[0]!)) for (const position of positions) this.removed.delete(position)
    else this.added.add(positions)
  }

  /** `positions` must be the same array object that was given to `add`. */
  remove(positions: readonly Position[]): void {
    if (!this.added.delete(positions)) for (const position of positions) this.removed.add(position)
  }

  /**
   * Visits positions for at most one turn, for as long as `visit` returns true. Clockwise starts at the first position
   * at or after the id, and anticlockwise at the last one before it.
   */
  walk(id: Id, direction: Direction, visit: (position: Position) => boolean): void {
    this.applyChanges()
    const { sorted } = this
    const start =
      countWhile(sorted, (position) => position.id < id) + (direction === CLOCKWISE ? 0 : -1) + sorted.length
    for (let step = 0; step < sorted.length; step++) {
      if (!visit(sorted[(start + step * direction) % sorted.length]!)) return
    }
  }

  private applyChanges(): void {
    if (this.removed.size > 0) {
      this.sorted = this.sorted.filter((position) => !this.removed.has(position))
      this.removed.clear()
    }
    if (this.added.size === 0) return
    const fresh = [...this.added].flat().sort((a, b) => (a.id < b.id ? -1 : 1))
    this.added.clear()
    const merged: Position[] = []
    let copied = 0
    for (const position of fresh) {
      const end = countWhile(this.sorted, ({ id }) => id < position.id)
      while (copied < end) merged.push(this.sorted[copied++]!)
      merged.push(position)
    }
    this.sorted = merged.concat(this.sorted.slice(copied))
  }
}
