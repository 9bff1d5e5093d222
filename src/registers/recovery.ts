// Gives a new group to each register whose group has lost its majority. This is the one step that the old group does not
// agree to, so only an admin takes it. protocols/registers.md says what it risks.

import type { Parts } from '../dhash/parts.ts'
import { UnavailableError } from '../errors.ts'
import { sha256 } from '../ring/hash.ts'
import type { Id } from '../ring/id.ts'
import type { Host, Member } from '../ring/member.ts'
import { sleep } from '../time/bell.ts'
import { Budget } from '../time/budget.ts'
import type { Directory } from './directory.ts'
import type { Finder } from './finder.ts'
import {
  compareGroups,
  compareVotes,
  EVERY_MEMBER,
  firstGroup,
  groupAfter,
  lastVote,
  majorityOf,
  ROOT_DIRECTORY,
} from './group.ts'
import type { Group, Vote } from './group.ts'
import { REGISTERS_AT_ONCE, SURVEY_PAUSE_MS } from './limits.ts'
import { COPIES } from './methods.ts'
import { Listing, TableValue } from './pb/registers.ts'
import type { Proposer } from './proposer.ts'
import type { Copy } from './voting.ts'

export interface RecoveryParts extends Pick<Parts, 'ring' | 'peers' | 'clock'> {
  finder: Finder
  proposer: Proposer
  directory: Directory
}

export interface Stranded {
  /** The tables whose groups have no majority. */
  tables: number
  /** A directory has none either, so some tables cannot have their first transaction. */
  newTables: boolean
  /** The hosts that have a seat in those groups, and did not answer. */
  absent: Host[]
  /** Those that answered, but have lost the store that had the seat. */
  wiped: Host[]
}

/** All that the hosts in reach know of one register. */
interface Remains {
  group: Group
  /** The last vote of each seat that has one. */
  votes: Vote[]
  /** The hosts that have a copy, of any group. */
  hosts: Host[]
}

/** Finds the registers that have lost their majority, and unless `dryRun` is set, recovers them. */
export async function recover(parts: RecoveryParts, dryRun: boolean): Promise<Stranded> {
  const { registers, stores } = await survey(parts)
  const stranded = [...registers].filter(
    ([, { group }]) =>
      group.seats.filter(({ host, store }) => stores.get(host) === store).length < majorityOf(group.seats),
  )
  const gone = stranded.flatMap(([, { group }]) => group.seats).filter(({ host, store }) => stores.get(host) !== store)
  const hosts = [...new Set(gone.map(({ host }) => host))]
  const found = {
    tables: stranded.filter(([, { group }]) => !group.isDirectory).length,
    newTables: stranded.some(([, { group }]) => group.isDirectory),
    absent: hosts.filter((host) => !stores.has(host)),
    wiped: hosts.filter((host) => stores.has(host)),
  }
  if (dryRun) return found

  const budget = new Budget(REGISTERS_AT_ONCE)
  await Promise.all(stranded.map(([id, remains]) => budget.run(1, () => regroup(parts, id, remains))))
  // A directory may have lost its last entries. This is done every time, so that it finishes a recovery that broke off.
  const listed = new Set(listedIn(registers).map(({ id }) => id))
  for (const [id, { group }] of registers)
    if (!group.isDirectory && (found.newTables || !listed.has(id))) await parts.directory.noteExisting(id)
  return found
}

async function survey({
  ring,
  peers,
  clock,
}: RecoveryParts): Promise<{ registers: Map<Id, Remains>; stores: Map<Host, string> }> {
  const registers = new Map<Id, Remains>()
  const stores = new Map<Host, string>()
  /** A second try goes on from here, so that no vote is counted twice. */
  const cursors = new Map<Host, Id>()
  function add(id: Id, group: Group, vote?: Vote, host?: Host): void {
    const known = registers.get(id) ?? { group, votes: [], hosts: [] }
    const order = compareGroups(group, known.group)
    if (order > 0) Object.assign(known, { group, votes: [] })
    if (order >= 0 && vote !== undefined) known.votes.push(vote)
    if (host !== undefined) known.hosts.push(host)
    registers.set(id, known)
  }

  async function ask(member: Member): Promise<void> {
    for (let after = cursors.get(member.host) ?? ''; ; cursors.set(member.host, after)) {
      const { copies, store } = await peers.call(member, COPIES, { after })
      for (const { id, group, vote } of copies as Copy[]) add(id, group, vote, member.host)
      if (copies.length === 0) return void stores.set(member.host, store)
      if (copies.at(-1)!.id <= after) throw new UnavailableError('Its copies are out of order.')
      after = copies.at(-1)!.id
    }
  }

  // A host that does not answer loses its seats, so one busy moment must not be taken for that.
  const askTwice = (member: Member): Promise<void> =>
    ask(member).catch(() => sleep(clock, SURVEY_PAUSE_MS).then(() => ask(member)))
  await Promise.allSettled((await ring.members()).map(askTwice))
  add(ROOT_DIRECTORY, EVERY_MEMBER)
  // A group may have named the next, whose hosts went before they heard of that.
  for (const [id, { group, votes }] of registers) {
    const last = lastVote(votes)
    if (last === undefined || last.next.length === 0 || group.seats.length === 0) continue
    const isChosen = votes.filter((vote) => compareVotes(vote, last) === 0).length >= majorityOf(group.seats)
    if (isChosen) add(id, groupAfter(group, last))
  }
  // A register whose hosts have all gone is known only from its directory.
  for (const { id, group } of listedIn(registers)) add(id, group)
  return { registers, stores }
}

function listedIn(registers: Map<Id, Remains>): { id: Id; group: Group }[] {
  return [...registers.values()].flatMap(({ group, votes }) => {
    if (!group.isDirectory) return []
    const { tables, directories } = Listing.decode(lastVote(votes)?.value ?? group.start)
    return [...tables, ...directories].flatMap(({ id, group: first }) => (first ? [{ id, group: first }] : []))
  })
}

async function regroup(
  { clock, finder, proposer }: RecoveryParts,
  id: Id,
  { group, votes, hosts }: Remains,
): Promise<void> {
  const { isDirectory } = group
  const seats = await finder.seatsFor(id, { seats: [], isDirectory })
  const value = lastVote(votes)?.value ?? group.start
  // This value may not have been the last. With a new stamp, no turn that began before the recovery can commit.
  const stamp = sha256(`${clock.random()} ${clock.random()}`)
  const start = isDirectory ? value : TableValue.encode({ ...TableValue.decode(value), stamp })
  const recovered = { ...firstGroup(clock, seats, isDirectory), recoveries: group.recoveries + 1, start }
  await proposer.tell(id, recovered, hosts)
  const told = await proposer.tell(
    id,
    recovered,
    seats.map(({ host }) => host),
  )
  if (told < majorityOf(seats)) throw new UnavailableError('Hosts stopped answering during the recovery. Run it again.')
}
