import { NotAuthorizedError, RingstoreError } from '../errors.ts'
import type { TrashCursor } from '../host/pb/trash.ts'
import { INVITE_ACCOUNT, USAGE, USAGE_ROWS } from '../host/report-methods.ts'
import { TRASH } from '../host/trash-method.ts'
import { accountOfSpace } from '../records/kind.ts'
import { fromHex } from '../ring/hash.ts'
import type { Member } from '../ring/member.ts'
import type { OwnSpaces } from '../spaces/spaces.ts'
import { OwnVolumes } from '../spaces/volumes.ts'
import { Budget } from '../time/budget.ts'
import { SPACES_AT_ONCE } from '../volumes/limits.ts'
import type { NodeParts } from './node-parts.ts'
import { isChangingReplicas } from './shape.ts'
import type { SpaceUsage, Usage, UsageRow } from './usage-api.ts'

const HOSTS_AT_ONCE = 64
/** Six million pins, or a hundred million blocks of trash, on one host. */
const MAX_TRASH_PAGES = 100_000
const SPACE_ACCOUNT = 's:'

type Stored = Pick<UsageRow, 'bytes' | 'trashBytes'>

/** One of the user's volumes, with what it says of its own size if it could be read. */
interface Measured {
  name: string | undefined
  sizes?: Awaited<ReturnType<OwnVolumes['measure']>>
}

/** What is stored, by the hosts' accounts. Only the hosts know the trash, and only a volume's reader knows its history. */
export async function usage(
  node: NodeParts<'chord' | 'keyring' | 'placement' | 'inviteBook' | 'onError' | 'sharedKeys' | 'pinKeys'>,
  spaces: OwnSpaces,
  signal: AbortSignal | undefined,
): Promise<Usage> {
  const { keyring, inviteBook, onError } = node
  if (keyring.role === 'guest') throw new NotAuthorizedError('A guest cannot look over the ring.')
  const [{ totals, unheard }, volumes, ownSpaces] = await Promise.all([
    askHosts(node, signal),
    measureVolumes(node, spaces, signal),
    spaces.everySpace({ signal, onIncomplete: onError }),
  ])
  const names = new Map([
    ...ownSpaces.map(({ space, name }) => [accountOfSpace(space.keys.publicKey), name] as const),
    [accountOfSpace((await node.pinKeys()).publicKey), '(added by this node)'],
    [accountOfSpace((await node.sharedKeys()).publicKey), '(shared)'],
  ])
  const invites = new Map<string, Pick<UsageRow, 'name' | 'quotaBytes'>>([
    [`${keyring.grant.invite}`, { quotaBytes: keyring.grant.quotaBytes }],
    ...(inviteBook?.list() ?? []).map(({ id, name, quotaBytes }) => [id, { name, quotaBytes }] as const),
  ])

  // Hosts do not tell a writer what each space stores. A volume that they did not report gets its own measured size.
  for (const [account, { sizes }] of volumes)
    if (sizes !== undefined && !totals.has(account))
      totals.set(account, { bytes: sizes.liveBytes + sizes.historyBytes, trashBytes: 0 })
  const rows = (prefix: string): UsageRow[] =>
    [...totals]
      .filter(([account]) => account.startsWith(prefix))
      .map(([account, { bytes, trashBytes }]) => ({
        id: account.slice(prefix.length),
        bytes: Math.round(bytes),
        trashBytes: Math.round(Math.min(trashBytes, bytes)),
      }))
      .sort((a, b) => b.bytes - a.bytes)
      .slice(0, USAGE_ROWS)
  return {
    spaces: rows(SPACE_ACCOUNT).map((row) => {
      const account = SPACE_ACCOUNT + row.id
      return split({ ...row, name: names.get(account) }, volumes.get(account))
    }),
    invites: rows(INVITE_ACCOUNT).map((row) => ({ ...row, ...invites.get(row.id) })),
    unheard,
    changingReplicas: isChangingReplicas(node),
  }
}

function split(row: UsageRow, volume: Measured | undefined): SpaceUsage {
  const keptBytes = row.bytes - row.trashBytes
  const { sizes } = volume ?? {}
  // A volume's own figure for its history is inexact. It is too high when versions of a file share blocks, so it is
  // capped by what the hosts keep beyond the live files. It also leaves out garbage, so if the volume has any,
  // everything beyond the live files counts as history.
  const beyondLiveBytes = Math.max(0, keptBytes - (sizes?.liveBytes ?? keptBytes))
  const historyBytes = sizes?.hasGarbage ? beyondLiveBytes : Math.min(sizes?.historyBytes ?? 0, beyondLiveBytes)
  const name = volume?.name ?? row.name
  return { ...row, name, volume: volume !== undefined, liveBytes: keptBytes - historyBytes, historyBytes }
}

/** Measures each of the user's volumes. The result is keyed by the account of the volume's space. */
async function measureVolumes(
  { onError }: NodeParts<'onError'>,
  spaces: OwnSpaces,
  signal: AbortSignal | undefined,
): Promise<Map<string, Measured>> {
  const volumes = new OwnVolumes(spaces)
  const slots = new Budget(SPACES_AT_ONCE)
  const measured = new Map<string, Measured>()
  const measure = async ({ id, name }: { id: string; name?: string | undefined }): Promise<void> => {
    const volume: Measured = { name }
    measured.set(accountOfSpace(fromHex(id)), volume)
    try {
      volume.sizes = await volumes.measure(name!, signal)
    } catch (error) {
      if (!(error instanceof RingstoreError)) throw error
      onError(error)
    }
  }
  const listed = await volumes.list({ signal, onIncomplete: onError })
  await Promise.all(listed.map((info) => slots.run(1, () => measure(info))))
  return measured
}

/** The size of one copy of each account. A host that is known to be silent is not waited for. */
async function askHosts(
  { chord, placement }: NodeParts<'chord' | 'placement'>,
  signal: AbortSignal | undefined,
): Promise<{ totals: Map<string, Stored>; unheard: string[] }> {
  const live = (await chord.members()).filter((member) => chord.health(member) === 'live')
  const hosts = chord.view.table.hosts().map(({ member }) => member.host)
  const reports = new Map<string, Stored[]>()
  const heard = new Set<string>()

  async function ask(member: Member): Promise<void> {
    const { accounts } = await chord.peers.call(member, USAGE, {})
    const trash = new Map(accounts.map(({ name }) => [name, 0]))
    let after: TrashCursor | undefined
    for (let pages = 0; pages < MAX_TRASH_PAGES && (pages === 0 || after !== undefined); pages++) {
      signal?.throwIfAborted()
      const page = await chord.peers.call(member, TRASH, { after })
      for (const { name, bytes } of page.accounts) if (trash.has(name)) trash.set(name, trash.get(name)! + bytes)
      after = page.next
    }
    for (const { name, bytes } of accounts) {
      if (!reports.has(name)) reports.set(name, [])
      reports.get(name)!.push({ bytes, trashBytes: Math.min(trash.get(name)!, bytes) })
    }
    heard.add(member.host)
  }

  const slots = new Budget(HOSTS_AT_ONCE)
  const [first] = await Promise.allSettled(live.map((member) => slots.run(1, () => ask(member))))
  if (heard.size === 0 && first?.status === 'rejected' && first.reason instanceof NotAuthorizedError) throw first.reason
  const copies = Math.min(placement.replicas, hosts.length)
  const totals = new Map([...reports].map(([name, ofHosts]) => [name, oneCopyOf(ofHosts, copies)]))
  return { totals, unheard: hosts.filter((host) => !heard.has(host)) }
}

/**
 * Estimates one copy's size as the sum over all hosts divided by the number of copies. Hosts that are full, silent or
 * behind make that too low, so it is raised to the most that any single host has.
 */
function oneCopyOf(ofHosts: Stored[], copies: number): Stored {
  const estimate = (figures: number[]): number =>
    Math.max(figures.reduce((sum, figure) => sum + figure) / copies, ...figures)
  const trashBytes = estimate(ofHosts.map((stored) => stored.trashBytes))
  return { bytes: estimate(ofHosts.map((stored) => stored.bytes - stored.trashBytes)) + trashBytes, trashBytes }
}
