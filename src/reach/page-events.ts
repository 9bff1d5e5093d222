import type { RingstoreComponents } from '../net/components.ts'
import type { Session } from '../service/session.ts'

/** A browser knows when the network comes and goes, and when a tab wakes. That saves waiting for timeouts to show it. */
export function followPage({ connectionManager }: RingstoreComponents, { chord, signal }: Session): void {
  const hangUp = (): void => {
    for (const connection of connectionManager.getConnections()) connection.abort(new Error('The browser is offline'))
  }
  addEventListener('offline', hangUp, { signal })
  for (const event of ['online', 'resume', 'visibilitychange']) {
    // The last two are sent to the document, and only a capturing listener here hears all three, in a worker too.
    addEventListener(event, () => chord.retrySilent(), { signal, capture: true })
  }
}
