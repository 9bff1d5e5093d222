import { once } from 'node:events'
import { readFile } from 'node:fs/promises'
import { publishAccess, withdrawAccess } from '../../control/access.ts'
import { InvalidInputError, messageOf, UnavailableError } from '../../errors.ts'
import { createNode, type NodeOptions, type RingstoreNode } from '../../index.ts'
import { DAY_MS, LEASE_MS } from '../../limits.ts'
import { freeBytes, prepareDataFolder } from '../../storage/data-folder.ts'
import { nodeParts } from '../../sync/live/node-parts.ts'
import { SyncedFolders } from '../../sync/live/synced-folders.ts'
import { explained } from '../../system-errors.ts'
import type { Context } from '../context.ts'
import { note, shownSize } from '../output.ts'
import { listen } from './listen.ts'
import type { StartPlan } from './plan.ts'

/**
 * Runs a node until it is interrupted or leaves its ring. It writes to the data folder only once the node holds the
 * folder's lock, so a second `start` cannot disturb the first.
 */
export async function runNode(context: Context, plan: StartPlan): Promise<void> {
  const { dataDir, signal } = context
  const { settings, flags, saved } = plan
  // Nobody watches a service start. If its disk is not mounted, it must not make a new folder in that place.
  if (settings.resume === true && settings.join === undefined && !saved.hasRing)
    throw new InvalidInputError(
      `${dataDir} belongs to no ring, so there is nothing to resume. If its disk is there, run "ringstore start" on it by hand.`,
    )
  await prepareDataFolder(dataDir)
  const tls = await readCertificate(plan)

  let node: RingstoreNode | undefined
  let syncedFolders: SyncedFolders | undefined
  let lastNotice = ''
  let isPublished = false
  const left = new AbortController()
  // The ports are taken first, so that a mistake in one founds or joins nothing.
  const { server, gateways } = await listen(context, plan, {
    onLeft: () => left.abort(),
    isStarting: () => !isPublished,
    syncedFolders: () => syncedFolders,
    node() {
      if (node === undefined) throw new UnavailableError(`The node is running, but not ready yet. ${lastNotice}`.trim())
      return node
    },
  })
  const { access } = server
  let published: Promise<void> | undefined
  // By now the node listens, which proves every flag good but --bootstrap and --min-copies.
  const proved = { ...flags, bootstrap: undefined, minCopies: undefined }
  const publish = async (): Promise<void> =>
    (published ??= saved.remember(proved, { http: server.port, ...gateways.ports }).then(async () => {
      await publishAccess(dataDir, access)
      isPublished = true
    }))

  try {
    node = await createNode({
      dataDir,
      invite: settings.join,
      found: settings.join === undefined && settings.bootstrap === undefined && settings.resume !== true,
      replicas: settings.replicas,
      open: settings.open,
      addressQuotaBytes: settings.addressQuota,
      name: settings.name,
      zone: settings.zone,
      bootstrap: settings.bootstrap,
      listen: settings.listen,
      announce: settings.announce,
      lan: settings.lan,
      stun: settings.stun,
      tls,
      repairDelayMs: settings.repairDelay,
      trashMs: settings.trash,
      capacityBytes: settings.capacity,
      bandwidthBytesPerSecond: settings.bandwidth,
      joinTimeoutMs: Infinity,
      signal,
      onNotice(message) {
        context.notice(message)
        lastNotice = message
        // A notice shows that the node holds the folder's lock, so control.json may be written. If the join drags on,
        // other commands can then say why. If the write fails, the `publish` below reports it.
        publish().catch(() => {})
      },
    })
    const { replicas } = await node.status()
    if ((settings.minCopies ?? 0) > replicas)
      throw new InvalidInputError(
        `--min-copies can be ${replicas} at most, as that is how many copies this ring keeps.`,
      )
    syncedFolders = new SyncedFolders(nodeParts(node, dataDir, (message) => context.notice(message)))
    // The node has to keep its copies for the ring, whatever has become of its own folders.
    await syncedFolders.start().catch((error: unknown) => context.notice(`warning: ${messageOf(error)}`))
    await publish().catch((error: unknown) => {
      throw explained(error, `Cannot write to ${dataDir}`)
    })
    await saved.remember(flags, {})
    await announceReady(context, node, access.url)

    const ended = AbortSignal.any([signal, left.signal])
    if (!ended.aborted) await once(ended, 'abort')
    if (left.signal.aborted) await saved.rememberLeaving()
    note(left.signal.aborted ? 'Left the ring.' : 'Stopping.')
  } catch (error) {
    // For a node, being told to stop is the usual way to end.
    if (!signal.aborted) throw error
  } finally {
    await Promise.all([server.close(), gateways.close(), syncedFolders?.stop()])
    try {
      await published?.then(
        async () => withdrawAccess(dataDir, access),
        () => {},
      )
    } finally {
      await node?.stop()
    }
  }
}

async function readCertificate(plan: StartPlan): Promise<NodeOptions['tls']> {
  const { tlsCert, tlsKey } = plan.settings
  if (tlsCert === undefined || tlsKey === undefined) return undefined
  const read = async (name: 'tlsCert' | 'tlsKey', path: string): Promise<string> =>
    readFile(path, 'utf8').catch((error: unknown) => {
      throw explained(error, `${plan.label(name)} is ${path}, which cannot be read`)
    })
  return { cert: await read('tlsCert', tlsCert), key: await read('tlsKey', tlsKey) }
}

async function announceReady(context: Context, node: RingstoreNode, http: string): Promise<void> {
  const ready = await node.ready({ signal: context.signal })
  const {
    peerId,
    ring,
    role,
    open,
    addresses,
    capacityBytes,
    roomBytes = 0,
    offRoster,
  } = await node.status({ signal: context.signal })
  note(`Data folder: ${context.dataDir}`)
  for (const address of addresses) note(`Address: ${address}`)
  const diskBytes = freeBytes(context.dataDir)
  if (capacityBytes !== undefined && roomBytes > diskBytes)
    note(`warning: The disk has only ${shownSize(diskBytes)} free, and with this capacity the node may fill it.`)
  if (open)
    note(`This ring is open: anyone can join it, and it keeps data only on a lease of ${LEASE_MS / DAY_MS} days.`)
  if (ready === 'founded') note('To add a node, give what "ringstore invite" prints to "ringstore start --join".')

  // It stays up, since the expulsion may be a thief's, and "expel" can overrule that from here.
  if (offRoster !== undefined) context.notice(`warning: ${offRoster}`)
  const but = offRoster === undefined ? '' : ', but it is shut out of that ring'
  const line = `ready: ${ready} ring ${ring.slice(0, 12)} as ${role} ${peerId}${but}`
  // A node outlives whatever reads its output.
  await context.result({ ready, peerId, ring, addresses, http, offRoster }, [line]).catch(() => {})
}
