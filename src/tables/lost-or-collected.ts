// A read works on one state from start to end. If it takes very long, as on a laptop that sleeps, or if it meets a
// prune, that state may be collected under it. What it then misses has not been lost, and it must not say so.
import { UnavailableError } from '../errors.ts'
import { LostPartError } from './chunks.ts'
import { doubtAboutLoss } from './doubt-about-loss.ts'
import type { TableStore } from './store.ts'

/** The error to give for one that a read has met. A part is lost only if the table is proven to need it still. */
export async function lostOrCollected(table: TableStore, error: unknown): Promise<unknown> {
  if (!(error instanceof LostPartError)) return error
  const { rows } = await table.read(undefined)
  if (await error.isNeededBy(rows)) return lostOrAway(table, error)
  return new UnavailableError('What was being read has been replaced and freed since the read began. Read it again.')
}

/** A snapshot may rightly have been collected. It is still not called lost while a host that may have it is away. */
export async function lostOrAway(table: TableStore, error: unknown): Promise<unknown> {
  if (!(error instanceof LostPartError)) return error
  return (await table.host.withStore(undefined, (store) => doubtAboutLoss(store, error.chunks))) ?? error
}

/** The same calls, with that test applied to the errors of all but those that read old states on purpose. */
export function tellingLossesApart<Api extends object>(
  table: TableStore,
  api: Api,
  except: (keyof Api)[] = [],
  tell = lostOrCollected,
): Api {
  const rethrow = async (error: unknown): Promise<never> => {
    throw await tell(table, error)
  }
  async function* iterate(items: AsyncGenerator): AsyncGenerator {
    try {
      yield* items
    } catch (error) {
      await rethrow(error)
    }
  }
  return new Proxy(api, {
    get(_api, name) {
      const call = (api[name as keyof Api] as (...given: unknown[]) => object).bind(api)
      if (except.includes(name as keyof Api)) return call
      return (...given: unknown[]) => {
        const result = call(...given)
        if (result instanceof Promise) return result.catch(rethrow)
        return 'next' in result ? iterate(result as AsyncGenerator) : result
      }
    },
  })
}
