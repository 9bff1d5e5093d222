// The tokens of a space or a volume. A call names one or the other, as "space" or "volume".

import { UnavailableError } from '../../errors.ts'
import type { ShareInfo, Space, Unshared, Volume } from '../../index.ts'
import { flagParam, numberParam, requiredParam, writeOptions, type Call } from '../call.ts'

export interface NewToken {
  token: string
  /** The caller is not the owner, and has been given its own token back, or that token's half for reading. */
  passedOn?: true
  /** Too few hosts answered to list it. The node goes on trying. */
  unlisted?: true
}

export async function share(call: Call): Promise<NewToken> {
  const shared = await shareableOf(call)
  const token = shared.share({
    write: flagParam(call, 'write'),
    name: call.params.get('label') ?? undefined,
    expiresInMs: numberParam(call, 'expiresInMs'),
  })
  if (!shared.own) return { token, passedOn: true }
  // A token is listed in the background, and the user's other devices should know of it before anyone is given it.
  try {
    await shared.shares({ signal: call.signal })
    return { token }
  } catch (error) {
    if (error instanceof UnavailableError) return { token, unlisted: true }
    throw error
  }
}

export async function shareList(call: Call<ShareInfo>): Promise<void> {
  for (const info of await (await shareableOf(call)).shares({ signal: call.signal })) await call.send(info)
}

export async function unshare(call: Call): Promise<Unshared> {
  return (await shareableOf(call)).unshare(requiredParam(call, 'token'), { signal: call.signal })
}

export async function spaceOwnership(call: Call): Promise<{ own: boolean }> {
  return { own: (await shareableOf(call)).own }
}

function shareableOf(call: Pick<Call, 'node' | 'params' | 'signal'>): Promise<Space | Volume> {
  const { node, params, signal } = call
  const volume = params.get('volume')
  if (volume === null) return node.spaces.open(requiredParam(call, 'space'), { signal })
  return node.volumes.open(volume, { allowStale: flagParam(call, 'allowStale'), ...writeOptions(call) })
}
