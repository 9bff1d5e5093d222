import prettyBytes from 'pretty-bytes'
import { NotAuthorizedError, QuotaExceededError, UnavailableError } from '../errors.ts'
import type { Ringstore, Usage } from '../index.ts'
import { MiB, SECOND_MS } from '../limits.ts'

/** A client is waiting for its error, so a ring that takes longer to measure gets the general advice. */
const MEASURE_MS = 10 * SECOND_MS
/** Clients retry, and write many things at once. Their errors share one measurement for this long. */
const REUSE_MS = 2 * SECOND_MS
const MAX_NAMED = 3
/** Less than this part of what is stored, or than a MiB, is not worth a mention. */
const WORTH_NAMING = { share: 0.02, bytes: MiB }

const GENERAL_ADVICE =
  'Run "ringstore usage" to see what holds the space. What is deleted or overwritten in a volume stays in its history ' +
  'until "ringstore volume prune NAME". In a bucket with versioning, delete its old versions first.'

type SpaceUsage = Pick<Usage['spaces'][number], 'name' | 'volume' | 'liveBytes' | 'historyBytes' | 'trashBytes'>

const measured = new WeakMap<Ringstore, { advice: Promise<string>; until: number }>()

/** Adds to the error of a write that found no room what holds the space, and how to free it. Others pass unchanged. */
export async function withRoomAdvice(node: () => Ringstore, error: unknown): Promise<unknown> {
  const advice = async (): Promise<string> => sharedAdvice(node())
  // With one host full and another away, the write is "unavailable", though making room would also get it through.
  if (error instanceof UnavailableError && /could be stored.*(reached its capacity|is nearly full)/.test(error.message))
    return Object.assign(error, { message: `${error.message} ${await advice().catch(() => GENERAL_ADVICE)}` })
  // The same kind of error refuses too many watches or uploads, which freeing space would not help.
  if (!(error instanceof QuotaExceededError) || !/could be stored(?!.*has no quota)/.test(error.message)) return error
  return new QuotaExceededError(`${error.message} ${await advice().catch(() => GENERAL_ADVICE)}`)
}

/** Waits for a gateway's work, and adds that advice to its error. */
export async function advisingOnRoom(node: () => Ringstore, work: Promise<void>): Promise<void> {
  try {
    await work
  } catch (error) {
    throw await withRoomAdvice(node, error)
  }
}

function sharedAdvice(node: Ringstore): Promise<string> {
  const known = measured.get(node)
  if (known !== undefined && performance.now() < known.until) return known.advice
  const signal = AbortSignal.timeout(MEASURE_MS)
  const advice = usageBySpace(node, signal).then((spaces) => adviceFor(node, spaces, signal))
  const entry = { advice: advice.finally(() => (entry.until = performance.now() + REUSE_MS)), until: Infinity }
  measured.set(node, entry)
  return entry.advice
}

async function usageBySpace(node: Ringstore, signal: AbortSignal): Promise<SpaceUsage[]> {
  try {
    return (await node.usage({ signal })).spaces
  } catch (error) {
    if (!(error instanceof NotAuthorizedError)) throw error
  }
  // A guest cannot ask the hosts, but can read its own volumes.
  const spaces: SpaceUsage[] = []
  for (const { name } of await node.volumes.list({ signal })) {
    const sizes = await (await node.volumes.open(name!, { signal })).usage({ signal })
    spaces.push({ name, volume: true, trashBytes: 0, ...sizes })
  }
  return spaces
}

async function adviceFor(node: Ringstore, spaces: SpaceUsage[], signal: AbortSignal): Promise<string> {
  const sum = (size: (space: SpaceUsage) => number): number => spaces.reduce((total, each) => total + size(each), 0)
  const trashBytes = sum((space) => space.trashBytes)
  const allBytes = trashBytes + sum(({ liveBytes, historyBytes }) => liveBytes + historyBytes)
  const leastBytes = Math.max(1, Math.min(WORTH_NAMING.bytes, allBytes * WORTH_NAMING.share))
  const largest = (size: 'liveBytes' | 'historyBytes'): SpaceUsage[] =>
    spaces
      .filter((space) => space[size] >= leastBytes)
      .sort((a, b) => b[size] - a[size])
      .slice(0, MAX_NAMED)

  const sentences = await Promise.all(largest('historyBytes').map((space) => adviceOnHistory(node, space, signal)))
  if (trashBytes >= leastBytes)
    sentences.push(`The trash holds ${shown(trashBytes)}: retry in a minute, or run "ringstore gc" on each host.`)
  const live = largest('liveBytes')
  if (live.length > 0) {
    sentences.push(`Live data: ${live.map((space) => `${shown(space.liveBytes)} in ${nameOf(space)}`).join(', ')}.`)
    if (live.some(({ volume }) => volume))
      sentences.push('Files that you delete from a volume are freed when it is pruned, or by "ringstore volume rm".')
    if (live.some(({ volume }) => !volume))
      sentences.push('"ringstore ls" lists what was added, unfinished adds too, and "ringstore rm" frees it.')
  }
  return sentences.length === 0 ? GENERAL_ADVICE : sentences.join(' ')
}

/** Old versions count as history, and a prune alone frees none of them. */
async function adviceOnHistory(node: Ringstore, space: SpaceUsage, signal: AbortSignal): Promise<string> {
  const name = asArgument(space.name!)
  const holds = `The history of ${nameOf(space)} holds ${shown(space.historyBytes)}`
  const prune = `free it with "ringstore volume prune ${name}".`
  const versioning = await node.volumes
    .open(space.name!, { signal })
    .then(({ objects }) => objects.getVersioning({ signal }))
    // The sizes are worth giving even if this cannot be learned.
    .catch(() => undefined)
  if (versioning === undefined) return `${holds}: ${prune}`
  return (
    `${holds}, counting the old versions of its objects. List those with "aws s3api list-object-versions --bucket ${name}", ` +
    `and delete them with "aws s3api delete-object --bucket ${name} --key KEY --version-id ID" or by a lifecycle rule. Then ${prune}`
  )
}

function nameOf({ name, volume }: SpaceUsage): string {
  if (name === undefined) return "another user's space or volume"
  if (volume) return `the volume ${JSON.stringify(name)}`
  return name.startsWith('(') ? `the space ${name}` : `the space ${JSON.stringify(name)}`
}

function shown(bytes: number): string {
  return prettyBytes(bytes, { binary: true })
}

/** As a shell would take it. */
function asArgument(name: string): string {
  return /^\w[\w.-]*$/.test(name) ? name : `'${name.replaceAll("'", String.raw`'\''`)}'`
}
