import type { Connection, PeerStore } from '@libp2p/interface'
import { SECOND_MS } from '../limits.ts'
import { PROTOCOL } from '../ring/versions.ts'
import { sleep } from '../time/bell.ts'
import { systemClock } from '../time/clock.ts'
import type { Lane } from './rpc.ts'

/** Identify starts with the connection, and takes a few round trips. */
const IDENTIFY_WAIT = { ms: SECOND_MS, stepMs: 50 }
/** Trying a version costs a round trip, and a peer could list any number of them. */
const MAX_LISTED_VERSIONS = 4

/** The ring is part of the name, so that two rings can share a libp2p node. */
export function protocolName(lane: Lane, ringName: string, version = PROTOCOL): string {
  return `/ringstore/${lane}/${version}/${ringName}`
}

/** What to say of a host, after its name. */
export function describeProtocol(version: number): string {
  const versions = `protocol ${version}, and this node speaks ${PROTOCOL}`
  return version < PROTOCOL
    ? `runs an older Ringstore (${versions}), so it has to be upgraded`
    : `runs a newer Ringstore (${versions}), so this node has to be upgraded`
}

/**
 * The version in which a peer serves this ring, when it has refused ours. What it listed through identify may be out of
 * date, so each guess is tried. Nothing is sent on the stream.
 */
export async function otherProtocolOf(
  connection: Connection,
  ringName: string,
  peerStore: Pick<PeerStore, 'get'>,
  signal: AbortSignal,
): Promise<number | undefined> {
  async function firstServed(versions: number[]): Promise<number | undefined> {
    if (versions.length === 0) return undefined
    const names = versions.map((version) => protocolName('chord', ringName, version))
    const stream = await connection.newStream(names, { signal, runOnLimitedConnection: true }).catch(() => undefined)
    stream?.abort(new Error('Only the version was wanted'))
    return stream && versions[names.indexOf(stream.protocol)]
  }

  async function listed(): Promise<string[]> {
    for (let waitedMs = 0; ; waitedMs += IDENTIFY_WAIT.stepMs) {
      const peer = await peerStore.get(connection.remotePeer).catch(() => undefined)
      if ((peer?.protocols.length ?? 0) > 0 || waitedMs >= IDENTIFY_WAIT.ms) return peer?.protocols ?? []
      await sleep(systemClock, IDENTIFY_WAIT.stepMs, signal)
    }
  }

  const adjacent = await firstServed([PROTOCOL - 1, PROTOCOL + 1])
  if (adjacent !== undefined) return adjacent
  const pattern = new RegExp(`^/ringstore/chord/(\\d{1,6})/${ringName}$`)
  const versions = (await listed()).flatMap((name) => pattern.exec(name)?.[1] ?? []).map(Number)
  return firstServed(versions.filter((version) => version !== PROTOCOL).slice(0, MAX_LISTED_VERSIONS))
}
