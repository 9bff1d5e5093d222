import { once } from 'node:events'
import { readFile } from 'node:fs/promises'
import { InvalidInputError, UnavailableError } from '../errors.ts'
import { publishAccess, withdrawAccess } from '../http/access.ts'
import { ControlClient } from '../http/client.ts'
import { ControlServer, type ControlServerOptions } from '../http/server.ts'
import { createNode, type NodeOptions, type RingstoreNode } from '../index.ts'
import { prepareDataFolder } from '../storage/data-folder.ts'
import type { HttpAddress } from './arguments.ts'
import type { Context } from './context.ts'
import { describeFailure, explained, hasCode } from './failure.ts'
import { note } from './output.ts'
import { loadFlags, saveFlags, type SavedFlags } from './saved-flags.ts'

export interface StartFlags {
  join?: string
  bootstrap?: string[]
  listen?: string[]
  announce?: string[]
  lan?: boolean
  stun?: string[]
  tlsCert?: string
  tlsKey?: string
  http?: HttpAddress
  replicas?: number
  repairDelay?: number
  trash?: number
  capacity?: number
  bandwidth?: number
}

const DEFAULT_HTTP: HttpAddress = { host: '127.0.0.1', port: 0 }

/** JSON has no Infinity, and no limit is the default. */
const finite = (limit: number | undefined): number | undefined => (limit === Infinity ? undefined : limit)

/**
 * Runs a node until it is interrupted or leaves its ring. It writes to the data folder only once the node holds the
 * folder's lock, so a second `start` cannot disturb the first.
 */
export async function runNode(context: Context, given: StartFlags): Promise<void> {
  const { dataDir, signal } = context
  await prepareDataFolder(dataDir)
  const saved = await loadFlags(dataDir)
  const flags: SavedFlags = {
    ...saved,
    bootstrap: given.bootstrap ?? saved.bootstrap,
    listen: given.listen ?? saved.listen,
    announce: given.announce ?? saved.announce,
    lan: given.lan ?? saved.lan,
    stun: given.stun ?? saved.stun,
    tlsCert: given.tlsCert ?? saved.tlsCert,
    tlsKey: given.tlsKey ?? saved.tlsKey,
    http: given.http ?? saved.http,
    repairDelayMs: given.repairDelay ?? saved.repairDelayMs,
    trashMs: given.trash ?? saved.trashMs,
    capacityBytes: finite(given.capacity ?? saved.capacityBytes),
    bandwidthBytesPerSecond: finite(given.bandwidth ?? saved.bandwidthBytesPerSecond),
  }
  const tls = await readCertificate(flags)

  let node: RingstoreNode | undefined
  let lastNotice = ''
  const left = new AbortController()
  // The port is taken first, so that a mistake in it founds or joins nothing.
  const server = await listen(context, flags, {
    onLeft: () => left.abort(),
    node() {
      if (node === undefined) throw new UnavailableError(`The node is running, but not ready yet. ${lastNotice}`.trim())
      return node
    },
  })
  const { access } = server
  let published: Promise<void> | undefined
  // By now the node listens, which proves every flag good but --bootstrap.
  const proved = { ...flags, bootstrap: saved.bootstrap, lastHttpPort: server.port }
  const publish = async (): Promise<void> =>
    (published ??= remember(dataDir, saved, proved).then(async () => publishAccess(dataDir, access)))

  try {
    node = await createNode({
      dataDir,
      invite: given.join,
      found: given.join === undefined && given.bootstrap === undefined,
      replicas: given.replicas,
      bootstrap: flags.bootstrap,
      listen: flags.listen,
      announce: flags.announce,
      lan: flags.lan,
      stun: flags.stun,
      tls,
      repairDelayMs: flags.repairDelayMs,
      trashMs: flags.trashMs,
      capacityBytes: flags.capacityBytes,
      bandwidthBytesPerSecond: flags.bandwidthBytesPerSecond,
      joinTimeoutMs: Infinity,
      signal,
      onNotice(message) {
        note(message)
        lastNotice = message
        // A node with something to say holds the lock. If its join drags on, other commands can then tell why.
        // A failure here is met again below.
        publish().catch(() => {})
      },
    })
    await publish().catch((error: unknown) => {
      throw explained(error, `Cannot write to ${dataDir}`)
    })
    await remember(dataDir, proved, { ...proved, bootstrap: flags.bootstrap })
    await announceReady(context, node, access.url)

    const ended = AbortSignal.any([signal, left.signal])
    if (!ended.aborted) await once(ended, 'abort')
    note(left.signal.aborted ? 'Left the ring.' : 'Stopping.')
  } catch (error) {
    // For a node, being told to stop is the usual way to end.
    if (!signal.aborted) throw error
  } finally {
    await server.close()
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

async function readCertificate({ tlsCert, tlsKey }: SavedFlags): Promise<NodeOptions['tls']> {
  if (tlsCert === undefined && tlsKey === undefined) return undefined
  if (tlsCert === undefined || tlsKey === undefined) throw new InvalidInputError('Give both --tls-cert and --tls-key.')
  const read = async (flag: string, path: string): Promise<string> =>
    readFile(path, 'utf8').catch((error: unknown) => {
      throw explained(error, `Cannot read ${flag} ${path}`)
    })
  return { cert: await read('--tls-cert', tlsCert), key: await read('--tls-key', tlsKey) }
}

async function listen(
  { dataDir, signal }: Context,
  { http = DEFAULT_HTTP, lastHttpPort }: SavedFlags,
  handlers: Omit<ControlServerOptions, keyof HttpAddress>,
): Promise<ControlServer> {
  const open = async (port: number): Promise<ControlServer> => ControlServer.listen({ ...handlers, ...http, port })
  try {
    return http.port === 0 ? await open(lastHttpPort ?? 0).catch(async () => open(0)) : await open(http.port)
  } catch (error) {
    const where = `port ${http.port} of ${http.host}`
    if (!hasCode(error, 'EADDRINUSE')) throw explained(error, `The control API cannot listen on ${where}`)
    const running = await ControlClient.connect(dataDir, signal).catch(() => undefined)
    running?.close()
    throw new InvalidInputError(
      running === undefined
        ? `The control API's ${where} is in use. Choose another with --http, where port 0 picks a free one.`
        : `${dataDir} is in use by another node, process ${running.access.pid}. Stop it, or choose another folder with --data.`,
    )
  }
}

/** Only flags that have worked are kept, so that a mistake does not outlive its command. */
async function remember(dataDir: string, saved: SavedFlags, flags: SavedFlags): Promise<void> {
  if (JSON.stringify(saved) === JSON.stringify(flags)) return
  try {
    await saveFlags(dataDir, flags)
  } catch (error) {
    note(`warning: The flags could not be saved, so give them again at the next start. ${describeFailure(error)}`)
  }
}

async function announceReady(context: Context, node: RingstoreNode, http: string): Promise<void> {
  const ready = await node.ready({ signal: context.signal })
  const { peerId, ring, role, addresses } = await node.status({ signal: context.signal })
  note(`Data folder: ${context.dataDir}`)
  for (const address of addresses) note(`Address: ${address}`)
  if (ready === 'founded') note('To add a node, give what "ringstore invite" prints to "ringstore start --join".')

  const line = `ready: ${ready} ring ${ring.slice(0, 12)} as ${role} ${peerId}`
  // A node outlives whatever reads its output.
  await context.result({ ready, peerId, ring, addresses, http }, [line]).catch(() => {})
}
