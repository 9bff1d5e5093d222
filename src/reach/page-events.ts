import type { RingstoreComponents } from '../net/components.ts'

export interface PageNode {
  readonly chord: { retrySilent(): void }
  readonly signal: AbortSignal
}

/** A browser knows when the network comes and goes, and when a tab wakes. That saves waiting for timeouts to show it. */
export function followPage({ connectionManager }: RingstoreComponents, { chord, signal }: PageNode): void {
  const hangUp = (): void => {
    for (const connection of connectionManager.getConnections()) connection.abort(new Error('The browser is offline'))
  }
  addEventListener('offline', hangUp, { signal })
  for (const event of ['online', 'resume', 'visibilitychange']) {
    // `resume` and `visibilitychange` are sent to `document`, which a worker lacks. A capturing global listener hears them.
    addEventListener(event, () => chord.retrySilent(), { signal, capture: true })
  }
}
