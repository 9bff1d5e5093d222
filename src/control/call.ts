import { InvalidInputError } from '../errors.ts'
import type { Gateways } from '../gateways/gateways.ts'
import type { Ringstore, Space, SpaceContents } from '../index.ts'
import type { SyncedFolders } from '../sync/live/synced-folders.ts'
import type { Frame } from './frames.ts'

/** One request to the control API, as a route sees it. `Item` is what the route streams back before its result. */
export interface Call<Item = never, Progress = never> {
  node: Ringstore
  gateways: Gateways | undefined
  syncedFolders: (() => SyncedFolders | undefined) | undefined
  params: URLSearchParams
  body: AsyncIterable<Frame>
  /** Aborts when the caller goes away or the node stops. */
  signal: AbortSignal
  /** Waits until the caller has room for more. */
  send: (item: Item) => Promise<void>
  /** Reports are dropped if they come too fast, or while the caller is behind. */
  onProgress: (progress: Progress) => void
  /** Tells the process that its node has left the ring. */
  onLeft: () => void
}

export function requiredParam({ params }: Pick<Call, 'params'>, name: string): string {
  const value = params.get(name)
  if (value === null) throw new InvalidInputError(`This call needs the parameter "${name}".`)
  return value
}

export function numberParam({ params }: Pick<Call, 'params'>, name: string): number | undefined {
  return params.has(name) ? Number(params.get(name)) : undefined
}

export function flagParam({ params }: Pick<Call, 'params'>, name: string): boolean {
  return params.get(name) === 'true'
}

/** The space that the call names, by name or token, or else the ring's shared one. */
export async function spaceOf({
  node,
  params,
  signal,
}: Pick<Call, 'node' | 'params' | 'signal'>): Promise<Space | SpaceContents> {
  const space = params.get('space')
  return space === null ? node : node.spaces.open(space, { signal })
}

/** The options that every write takes. */
export function writeOptions(call: Pick<Call, 'params' | 'signal'>): { w?: number; signal: AbortSignal } {
  return { w: numberParam(call, 'minCopies'), signal: call.signal }
}
