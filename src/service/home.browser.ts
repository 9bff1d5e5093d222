import { generateKeyPair, privateKeyFromProtobuf, privateKeyToProtobuf } from '@libp2p/crypto/keys'
import { parseInvite } from '../access/invite.ts'
import { Keyring } from '../access/keyring.ts'
import { InvalidInputError, NotAuthorizedError } from '../errors.ts'
import { SECOND_MS } from '../limits.ts'
import { toHex } from '../ring/hash.ts'
import { IndexedDbCache } from '../storage/browser/cache.ts'
import { openDatabase } from '../storage/browser/database.ts'
import { IndexedDbMeta } from '../storage/browser/meta.ts'
import { MemoryEngine } from '../storage/memory-engine.ts'
import type * as OnNode from './home.ts'

/** How long to wait for the storing tab's lock. After a reload, the old page may hold that lock for a moment. */
const LOCK_WAIT_MS = 3 * SECOND_MS

export const machineName: typeof OnNode.machineName = () => undefined

/**
 * A site has one database for each ring. Its tabs share their secret and their cache. Those that are clients also share
 * one identity, and the one that stores has another.
 */
export const openHome: typeof OnNode.openHome = async ({ dataDir, invite, store = false }) => {
  if (dataDir !== undefined)
    throw new InvalidInputError('A page has no dataDir. It uses IndexedDB, and stores for others with "store: true".')
  if (invite === undefined) throw new InvalidInputError('A page needs an invite, each time that it starts a node.')
  const keyring = await Keyring.fromInvite(parseInvite(invite))
  const name = `ringstore/${toHex(keyring.invite.ring)}`
  const lost = Promise.withResolvers<void>()
  const database = await openDatabase(name, lost.resolve)
  const unlock = await (store ? becomeStoringTab(name, keyring) : undefined)?.catch((error: unknown) => {
    database.close()
    throw error
  })
  const meta = new IndexedDbMeta(database, store ? 'member/' : 'client/')
  const cache = new IndexedDbCache(database)

  return {
    durable: store,
    cache,
    lost: store ? lost.promise : undefined,
    secrets: new IndexedDbMeta(database, ''),
    async identity() {
      const saved = await meta.getMeta('identity')
      return privateKeyFromProtobuf(
        saved ?? (await meta.claimMeta('identity', privateKeyToProtobuf(await generateKeyPair('Ed25519')))),
      )
    },
    async openEngine() {
      if (store) return (await import('../storage/browser/engine.ts')).openIndexedDbEngine(database, meta)
      return Object.assign(new MemoryEngine(), { getMeta: meta.getMeta.bind(meta), setMeta: meta.setMeta.bind(meta) })
    },
    async close() {
      await cache.flush()
      database.close()
      unlock?.()
    },
  }
}

/** Takes the lock that makes this the site's only storing tab, and resolves to a function that releases it. */
async function becomeStoringTab(name: string, { role }: Keyring): Promise<() => void> {
  if (role !== 'member')
    throw new NotAuthorizedError(`"store: true" takes a member invite, and this is a ${role} invite.`)
  if (!isSecureContext) throw new InvalidInputError('"store: true" works only on a page from https or localhost.')
  if (!(await navigator.storage.persist())) {
    throw new NotAuthorizedError(
      'The browser did not grant persistent storage, so it could erase what the ring trusts to this tab. ' +
        'Allow that (in Chrome, install or bookmark the site), or leave "store" out to be a client.',
    )
  }
  return new Promise((resolve, reject) => {
    navigator.locks
      .request(name, { signal: AbortSignal.timeout(LOCK_WAIT_MS) }, () => new Promise<void>(resolve))
      .catch(() =>
        reject(
          new InvalidInputError('Another tab of this site stores for this ring. Leave "store" out to be a client.'),
        ),
      )
  })
}
