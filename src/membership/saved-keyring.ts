import { equals } from 'uint8arrays/equals'
import { fromString } from 'uint8arrays/from-string'
import { toString } from 'uint8arrays/to-string'
import { parseInvite } from '../access/invite.ts'
import { Keyring } from '../access/keyring.ts'
import { Invite } from '../access/pb/access.ts'
import { markDamaged } from '../chord/damaged-view.ts'
import { forgetView } from '../chord/own-record.ts'
import { InvalidInputError } from '../errors.ts'
import { DEFAULT_ADDRESS_QUOTA_BYTES, DEFAULT_REPAIR_DELAY_MS, DEFAULT_REPLICAS } from '../limits.ts'
import { type Host } from '../ring/member.ts'
import { ENTRIES_LOST, VALUES_LOST, type MetaStore } from '../storage/engine.ts'
import { eraseLog } from './log-store.ts'

const INVITE = 'invite'
const RING_KEY = 'ring-key'
const SHARED_KEY = 'shared-key'
/** The list of invites that a member of format 1 kept. It goes into the access log. */
export const OLD_INVITES = 'invites'
const VISA = 'visa'
const HOST = 'host'
const ERASED = new Uint8Array(0)

/** The options of a node that say which ring it is for, or what ring to found. */
interface RingOptions {
  invite?: string | undefined
  bootstrap?: readonly string[] | undefined
  found?: boolean | undefined
  open?: boolean | undefined
  replicas?: number | undefined
  repairDelayMs?: number | undefined
  addressQuotaBytes?: number | undefined
  zone?: string | undefined
}

/** Decides which ring a node belongs to, from what it has saved and what it is told now. */
export async function openKeyring(store: MetaStore, init: RingOptions, durable: boolean): Promise<Keyring> {
  const saved = await loadKeyring(store, durable)
  const given = init.invite === undefined ? undefined : await Keyring.fromInvite(parseInvite(init.invite))
  if (given !== undefined) limitRole(given, durable)
  const sameRing = given === undefined || saved === undefined || equals(given.invite.ring, saved.invite.ring)
  if (saved?.seed !== undefined && !sameRing) {
    throw new InvalidInputError(
      'The data folder belongs to another ring than the invite. Use another folder, or start it without the invite, "leave" that ring, and then join.',
    )
  }

  // Until a node has the ring key, a new invite takes the place of the old, which may have expired.
  const keyring = (saved?.seed === undefined ? given : undefined) ?? saved ?? (await foundRing(store, init, durable))
  checkAgainst(keyring, init)
  if (keyring !== saved) {
    const needsVisa = keyring.grant.quotaEachBytes !== undefined && saved?.visa === undefined
    if (!sameRing || keyring.role !== saved?.role || needsVisa) await forgetView(store)
    else Object.assign(keyring, { sharedSeed: saved.sharedSeed, visa: saved.visa })
    await saveRingKey(store, keyring)
    await store.setMeta(INVITE, Invite.encode(keyring.invite))
  }
  if (await isSet(store, ENTRIES_LOST)) {
    await markDamaged(store)
    await store.setMeta(ENTRIES_LOST, ERASED)
  }
  return keyring
}

/** Refuses options that differ from what was fixed at the ring's founding. */
function checkAgainst({ settings, open }: Keyring, init: RingOptions): void {
  const fixed = (fact: string, option: string): Error =>
    new InvalidInputError(`This ring ${fact}, which was fixed at its founding. Leave out the option "${option}".`)
  const { replicas, addressQuotaBytes } = settings
  if ((init.replicas ?? replicas) !== replicas) {
    const copies = `${replicas} ${replicas === 1 ? 'copy' : 'copies'}`
    if (open) throw fixed(`keeps ${copies}`, 'replicas')
    throw new InvalidInputError(
      `This ring began with ${copies}. Leave out the option "replicas". An admin can change the number while the ring runs.`,
    )
  }
  if ((init.open ?? open) !== open) throw fixed(open ? 'is open' : 'is closed', 'open')
  if ((init.addressQuotaBytes ?? addressQuotaBytes) !== addressQuotaBytes)
    throw fixed(`lets each address store ${addressQuotaBytes} bytes`, 'addressQuotaBytes')
  if (open && init.zone !== undefined)
    throw new InvalidInputError(
      `In an open ring a host's network is its zone, as its word cannot be taken. Leave out the option "zone".`,
    )
}

/**
 * Ties the data folder to this node's peer id. The ring looks for a member's copies by its peer id, so it would not
 * find them under a new one. A folder that has joined a ring therefore refuses any other peer id.
 */
export async function claimFolder(store: MetaStore, keyring: Keyring, host: Host): Promise<void> {
  const earlier = toString((await store.getMeta(HOST)) ?? ERASED)
  if (earlier === host) return
  if (earlier === '' || keyring.seed === undefined) return store.setMeta(HOST, fromString(host))
  throw new InvalidInputError(
    `The data folder belongs to the member ${earlier}, and this node is ${host}. Give libp2p the privateKey that it had ` +
      'then. If that is lost, join with a new folder, and "forget" the old member.',
  )
}

export async function saveRingKey(store: MetaStore, keyring: Keyring): Promise<void> {
  await store.setMeta(SHARED_KEY, keyring.sharedSeed ?? ERASED)
  await store.setMeta(VISA, keyring.visa ?? ERASED)
  await store.setMeta(RING_KEY, keyring.seed ?? ERASED)
}

/** Frees the data folder for another ring. */
export async function eraseKeyring(store: MetaStore): Promise<void> {
  for (const name of [INVITE, RING_KEY, SHARED_KEY, VISA, HOST, OLD_INVITES, VALUES_LOST])
    await store.setMeta(name, ERASED)
  await eraseLog(store)
}

/** A node that stores nothing has no use for a member's powers, so a member's invite makes it a writer. */
function limitRole(keyring: Keyring, durable: boolean): void {
  if (!durable && keyring.role === 'member') keyring.role = 'writer'
}

async function loadKeyring(store: MetaStore, durable: boolean): Promise<Keyring | undefined> {
  const [invite = ERASED, seed = ERASED, shared = ERASED, visa = ERASED] = await Promise.all(
    [INVITE, RING_KEY, SHARED_KEY, VISA].map((name) => store.getMeta(name)),
  )
  if (invite.length === 0) return undefined
  const keyring = await Keyring.fromInvite(Invite.decode(invite))
  if (shared.length > 0) keyring.sharedSeed = shared
  if (visa.length > 0) keyring.visa = visa
  limitRole(keyring, durable)
  // In format 1, a page that was given a member's invite saved the ring key.
  if (seed.length > 0) await (durable ? keyring.takeRingKey(seed) : store.setMeta(RING_KEY, ERASED))
  return keyring
}

async function isSet(store: MetaStore, name: string): Promise<boolean> {
  return ((await store.getMeta(name)) ?? ERASED).length > 0
}

async function foundRing(store: MetaStore, init: RingOptions, durable: boolean): Promise<Keyring> {
  if (await isSet(store, VALUES_LOST)) {
    throw new InvalidInputError(
      'This data folder has been used before, and has lost the keys of its ring. What is left of its data is kept. ' +
        'Start it with an invite from a member of that ring. If there is no other member, found a ring in a new ' +
        'folder, and join this one to it.',
    )
  }
  if (init.found !== true) {
    // An address is given in order to join, so that caller is not told how to found a ring.
    const orFound = init.bootstrap === undefined ? ', or set "found: true" to start a new ring' : ''
    throw new InvalidInputError(`This node belongs to no ring. Give it the option "invite"${orFound}.`)
  }
  if (!durable) throw new InvalidInputError('Founding a ring takes a dataDir, as the ring needs a disk to write to.')
  return Keyring.found({
    replicas: init.replicas ?? DEFAULT_REPLICAS,
    repairDelayMs: init.repairDelayMs ?? DEFAULT_REPAIR_DELAY_MS,
    addressQuotaBytes: init.open === true ? (init.addressQuotaBytes ?? DEFAULT_ADDRESS_QUOTA_BYTES) : undefined,
  })
}
