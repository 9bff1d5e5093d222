import { InvalidInputError } from '../../errors.ts'
import type { Status } from '../../index.ts'
import { numberParam, requiredParam, type Call } from '../call.ts'
import type { Gateways } from '../gateways.ts'

export async function status({ node, gateways, signal }: Call): Promise<Status & Partial<Gateways['urls']>> {
  return { ...(await node.status({ signal })), ...gateways?.urls }
}

export async function invite({ node, params, signal }: Call): Promise<{ invite: string }> {
  const role = params.get('role') ?? 'member'
  if (role !== 'member' && role !== 'writer') throw new InvalidInputError('The role must be member or writer.')
  const expiresInMs = numberParam({ params }, 'expiresInMs')
  return { invite: await node.invite({ role, expiresInMs, signal }) }
}

export async function leave(call: Call<never, { remainingBytes: number }>): Promise<{ left: true }> {
  await call.node.leave({ signal: call.signal, onProgress: call.onProgress })
  call.onLeft()
  return { left: true }
}

export async function forget(call: Call): Promise<{ forgotten: string[] }> {
  return { forgotten: await call.node.forget(requiredParam(call, 'peer'), { signal: call.signal }) }
}
