// The checks of the `local` scenario. Every value is written once, and each write says which values it replaces. So
// what has to be left at the end follows from the writes alone, in whatever order they reached the ring.

export interface Write {
  key: string
  /** A deletion has none. */
  value: string | undefined
  replaces: string[]
  acknowledged: boolean
}

export class Writes {
  private readonly byKey = new Map<string, Write[]>()

  begin(key: string, value: string | undefined, replaces: string[]): Write {
    const write = { key, value, replaces, acknowledged: false }
    this.byKey.set(key, [...(this.byKey.get(key) ?? []), write])
    return write
  }

  /** Describes what is wrong with these values, if they are to be all that is left. */
  problems(found: Map<string, string[]>): string[] {
    const all = new Set([...this.byKey.values()].flat().map(({ value }) => value))
    return [...new Set([...this.byKey.keys(), ...found.keys()])].flatMap((key) => {
      const [writes, values] = [this.byKey.get(key) ?? [], found.get(key) ?? []]
      const replacers = (value: string): Write[] => writes.filter(({ replaces }) => replaces.includes(value))
      const lost = writes.flatMap(({ value, acknowledged }) =>
        acknowledged && value !== undefined && !values.includes(value) && replacers(value).length === 0 ? value : [],
      )
      return [
        ...lost.map((value) => `${value} is lost from ${key}`),
        ...values.flatMap((value, index) => {
          // A device can lose power between making a copy and reading what it has.
          const isKnown = writes.length === 0 ? all.has(value) : writes.some((write) => write.value === value)
          if (!isKnown) return `${key} has ${value}, which nobody wrote there`
          if (values.indexOf(value) < index) return `${key} has ${value} twice`
          return replacers(value).some(({ acknowledged }) => acknowledged) ? `${value} has come back to ${key}` : []
        }),
      ]
    })
  }
}
