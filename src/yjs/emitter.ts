type Listener<Value> = (value: Value) => void

/** Events as Yjs and its providers give them. `Events` has the type of each one's argument. */
export class Emitter<Events> {
  private readonly listeners: { [Name in keyof Events]?: Map<Listener<Events[Name]>, 'always' | 'once'> } = {}

  on<Name extends keyof Events>(name: Name, listener: Listener<Events[Name]>): void {
    ;(this.listeners[name] ??= new Map()).set(listener, 'always')
  }

  once<Name extends keyof Events>(name: Name, listener: Listener<Events[Name]>): void {
    ;(this.listeners[name] ??= new Map()).set(listener, 'once')
  }

  off<Name extends keyof Events>(name: Name, listener: Listener<Events[Name]>): void {
    this.listeners[name]?.delete(listener)
  }

  /** Says whether anyone was listening. */
  protected emit<Name extends keyof Events>(name: Name, value: Events[Name]): boolean {
    const listeners = [...(this.listeners[name] ?? [])]
    for (const [listener, when] of listeners) {
      if (when === 'once') this.off(name, listener)
      try {
        listener(value)
      } catch (error) {
        // As with an EventTarget, a listener's mistake is the application's uncaught error, and stops no saving.
        queueMicrotask(() => {
          throw error
        })
      }
    }
    return listeners.length > 0
  }
}
