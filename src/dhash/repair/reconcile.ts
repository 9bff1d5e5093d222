// Finds and fetches the entries that another host has and this one lacks. As with a Merkle tree, two hosts compare the
// fingerprints of an arc, and cut it into smaller arcs only where they differ.
import { equals } from 'uint8arrays/equals'
import { xor } from 'uint8arrays/xor'
import { InvalidInputError } from '../../errors.ts'
import { PAGE_ENTRIES } from '../../limits.ts'
import { fromHex, toHex } from '../../ring/hash.ts'
import { comesBefore, idFromBytes, splitArc, type Arc } from '../../ring/id.ts'
import type { Member } from '../../ring/member.ts'
import { DIGEST_BYTES, type Key, type Listed } from '../../storage/engine.ts'
import { keyFromBytes } from '../entry.ts'
import type { HostParts } from '../host/parts.ts'
import { COMPARE, LIST, MAX_SPANS, OFFER } from '../methods.ts'
import type { Item } from '../pb/dhash.ts'
import { digestOfMembers, includes } from '../placement.ts'

/** Into how many parts an arc that differs is cut. */
const BRANCHES = 16
/** An arc with at most this many entries is listed rather than cut. */
const FEW_ENTRIES = 64
/** Enough for 10¹¹ entries in one arc. It ends a descent that a peer would keep going. */
const MAX_DEPTH = 8
/** What one line of a list takes on the wire. */
const ITEM_BYTES = 60

export interface ArcComparison {
  /** How many entries the other host has there, if its fingerprint is not the one that it was sent. */
  count: number | undefined
  /** Stands for the entries that only one of the two has. Writes that reach both leave it as it is. */
  difference: string
  /** A digest of the arc's write hosts, as the other host sees them. */
  writeHostsDigest: number | undefined
}

export interface Pulled {
  /** This host now has every entry there whose kind it knows. */
  complete: boolean
  /** How many it passed over, because they are of a kind that only newer versions know. */
  unknownCount: number
}

export const EMPTY_FINGERPRINT = new Uint8Array(DIGEST_BYTES)

export function toItem({ key, digest, sizeBytes }: Listed): Item {
  return { key: fromHex(key), digest, sizeBytes }
}

function toArc({ after, through }: { after: Uint8Array; through: Uint8Array }): Arc {
  return { after: idFromBytes(after), through: idFromBytes(through) }
}

/** Answers the two questions of sync: where arcs differ, and what is in one. */
export function serveReconcile({ ring, peers, placement, holdings, throttles }: HostParts): void {
  peers.handle(COMPARE, async ({ record, spans }) => {
    if (spans.length > MAX_SPANS) throw new InvalidInputError(`At most ${MAX_SPANS} spans can be compared at once.`)
    await ring.learn([record])
    const arcs = spans.map(toArc)
    // The write hosts are noted before the summaries are read. If they no longer include this host, it acknowledges no
    // write from now on, so the summaries cannot miss an acknowledged one.
    const writeHostsDigests = arcs.map(({ through }) =>
      digestOfMembers(placement.writeHosts(ring.successors(through)), 'hostTag'),
    )
    const summaries = await Promise.all(arcs.map((arc) => holdings.summarize(arc)))
    const differences = summaries.flatMap(({ count, fingerprint }, index) =>
      equals(fingerprint, spans[index]!.fingerprint) ? [] : [{ index, count, fingerprint }],
    )
    return { differences, writeHostsDigests }
  })

  peers.handle(LIST, async (request) => {
    const cursor = request.cursor && keyFromBytes(request.cursor)
    const listed = await holdings.list(toArc(request), cursor, PAGE_ENTRIES)
    await throttles.outward.allow(listed.length * ITEM_BYTES)
    return { items: listed.map(toItem), more: listed.length === PAGE_ENTRIES }
  })
}

/** Compares arcs with another host in one exchange. */
export async function compare(
  { ring, peers }: Pick<HostParts, 'ring' | 'peers'>,
  other: Member,
  spans: { arc: Arc; fingerprint: Uint8Array }[],
): Promise<ArcComparison[]> {
  const { differences, writeHostsDigests } = await peers.call(other, COMPARE, {
    record: ring.self!.record,
    spans: spans.map(({ arc, fingerprint }) => ({
      after: fromHex(arc.after),
      through: fromHex(arc.through),
      fingerprint,
    })),
  })
  const differing = new Map(differences.map((difference) => [difference.index, difference]))
  return spans.map(({ fingerprint }, index) => {
    const theirs = differing.get(index)
    const difference = theirs?.fingerprint.length === DIGEST_BYTES ? toHex(xor(fingerprint, theirs.fingerprint)) : ''
    return { count: theirs?.count, difference, writeHostsDigest: writeHostsDigests[index] }
  })
}

/**
 * Fetches what another host has in an arc and this one lacks, descending only where their fingerprints differ.
 * The other host does the same for itself.
 */
export async function pull(parts: HostParts, other: Member, arc: Arc, theirCount: number, depth = 0): Promise<Pulled> {
  const pulled = { complete: true, unknownCount: 0 }
  if (theirCount === 0) return pulled
  const { holdings } = parts
  const { count } = await holdings.summarize(arc)
  if (theirCount <= FEW_ENTRIES || count < theirCount / 2 || depth === MAX_DEPTH) return pullListed(parts, other, arc)

  const spans = await Promise.all(
    splitArc(arc, BRANCHES).map(async (part) => ({
      arc: part,
      fingerprint: (await holdings.summarize(part)).fingerprint,
    })),
  )
  for (const [index, { count: theirs = 0 }] of (await compare(parts, other, spans)).entries()) {
    const { complete, unknownCount } = await pull(parts, other, spans[index]!.arc, theirs, depth + 1)
    pulled.complete &&= complete
    pulled.unknownCount += unknownCount
  }
  return pulled
}

/** Has a full host's overflow host fetch what that host could not, and says whether it has. */
async function delegate(
  { ring, peers, placement }: HostParts,
  from: Member,
  arc: Arc,
  items: Item[],
): Promise<boolean> {
  const overflowHost = placement.overflowHosts(ring.successors(arc.through)).get(ring.self!.host)
  if (overflowHost === undefined) return false
  const { kept } = await peers.call(overflowHost, OFFER, { record: from.record, items, keeping: true })
  return items.every((_, index) => kept[index])
}

async function pullListed(parts: HostParts, other: Member, arc: Arc): Promise<Pulled> {
  const { ring, placement, fetcher, kinds } = parts
  const wanted = (successors: Member[]): boolean => includes(placement.actingHolders(successors), ring.self!)
  const pulled = { complete: true, unknownCount: 0 }
  const listed = await eachPage(parts, other, arc, async (page, more) => {
    const items = page.filter(({ key }) => kinds.knows(keyFromBytes(key)))
    pulled.unknownCount += page.length - items.length
    const obtained = await fetcher.obtain(other, items, { wanted, offered: false })
    const lacking = items.filter((_, index) => !obtained[index])
    if (lacking.length > 0 && !(await delegate(parts, other, arc, lacking))) pulled.complete = false
    return !more || wanted(ring.successors(arc.through))
  })
  return { ...pulled, complete: pulled.complete && listed }
}

/** Goes through another host's entries in an arc while `visit` gives true, and says whether it got to the end. */
export async function eachPage(
  { peers, throttles }: HostParts,
  other: Member,
  arc: Arc,
  visit: (items: Item[], more: boolean) => Promise<boolean>,
): Promise<boolean> {
  const span = { after: fromHex(arc.after), through: fromHex(arc.through) }
  let cursor: Key | undefined
  for (;;) {
    const { items, more } = await peers.call(other, LIST, {
      ...span,
      cursor: cursor === undefined ? undefined : fromHex(cursor),
    })
    if (items.length > PAGE_ENTRIES) return false
    await throttles.inward.allow(items.length * ITEM_BYTES)
    if (!(await visit(items, more))) return false
    if (!more) return true
    const last = items.length === 0 ? undefined : keyFromBytes(items.at(-1)!.key)
    // A list that does not move on would never end.
    if (last === undefined || (cursor !== undefined && !comesBefore(`${arc.after}ff`, cursor, last))) return false
    cursor = last
  }
}
