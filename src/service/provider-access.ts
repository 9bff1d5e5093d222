import type { ContentRouting } from '@libp2p/interface'
import { parseCid } from '../blocks/cid.ts'
import type { RingstoreComponents } from '../net/components.ts'
import { guarded } from '../options.ts'
import type { Providers } from '../providers/api.ts'
import type { NodeProviders } from '../providers/node-providers.ts'
import type { WithStore } from '../records/store.ts'
import type { Session } from './session.ts'
import { PROVIDERS_CALLS } from './signatures.ts'

/** It has no `put` or `get`, so libp2p leaves those to the host's other routers. */
export type ProviderRouting = Omit<ContentRouting, 'put' | 'get'>

/** A page that has no providers never loads their code. `running` throws while the node is stopped. */
export function lazyProviders(
  components: RingstoreComponents,
  running: () => Session,
  shared: WithStore,
): [Providers, ProviderRouting] {
  const loading = new WeakMap<Session, Promise<NodeProviders>>()
  async function loaded(): Promise<NodeProviders> {
    const session = running()
    if (!loading.has(session)) {
      const made = import('./extras.ts').then((module) => new module.NodeProviders(components, session, shared))
      loading.set(session, made)
    }
    return loading.get(session)!
  }
  const log = (error: unknown): void => components.logger.forComponent('ringstore').error('%e', error)
  const calls: Providers = {
    announce: async (cid, options) => (await loaded()).announce(parseCid(cid), options),
    find: async (cid, options) => (await loaded()).find(parseCid(cid), options),
    withdraw: async (cid, options) => (await loaded()).withdraw(parseCid(cid), options),
  }
  return [
    guarded('providers', calls, PROVIDERS_CALLS),
    {
      provide: async (cid, options) => (await loaded()).provide(parseCid(cid), options),
      cancelReprovide: (cid) => loaded().then((providers) => providers.cancelReprovide(cid), log),
      async *findProviders(cid, options) {
        // An error here would end the search through the host's other routers too.
        const found = await loaded()
          .then((providers) => providers.findProviders(cid, options))
          .catch(log)
        options?.signal?.throwIfAborted()
        yield* found ?? []
      },
    },
  ]
}
