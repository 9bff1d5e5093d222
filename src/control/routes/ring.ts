import type { Gateways } from '../../gateways/gateways.ts'
import type { InviteInfo, Loss, Renewal, Role, Status, StrandedTransactions, Survey, Usage } from '../../index.ts'
import { flagParam, numberParam, requiredParam, type Call } from '../call.ts'

export async function status({ node, gateways, signal }: Call): Promise<Status & Partial<Gateways['urls']>> {
  return { ...(await node.status({ signal })), ...gateways?.urls }
}

export async function survey({ node, signal }: Call): Promise<Survey> {
  return node.survey({ signal })
}

export async function lossList({ node, signal }: Call): Promise<{ losses: Loss[] }> {
  return { losses: (await node.survey({ signal })).health.losses }
}

export async function lossAcknowledge({ node, signal }: Call): Promise<{ losses: Loss[] }> {
  return { losses: await node.losses.acknowledge({ signal }) }
}

export async function transactionsRecover(call: Call): Promise<StrandedTransactions> {
  return call.node.recoverTransactions({ dryRun: flagParam(call, 'dryRun'), signal: call.signal })
}

export async function usage({ node, signal }: Call): Promise<Usage> {
  return node.usage({ signal })
}

export async function renewLeases({ node, signal }: Call): Promise<Renewal> {
  return node.renewLeases({ signal })
}

export async function invite(call: Call): Promise<{ invite: string }> {
  const options = {
    role: (call.params.get('role') ?? undefined) as Role | undefined,
    name: call.params.get('name') ?? undefined,
    expiresInMs: numberParam(call, 'expiresInMs'),
    quotaBytes: numberParam(call, 'quotaBytes'),
    quotaEachBytes: numberParam(call, 'quotaEachBytes'),
  }
  return { invite: await call.node.invite({ ...options, signal: call.signal }) }
}

export async function inviteList({ node, signal, send }: Call<InviteInfo>): Promise<void> {
  for (const listed of await node.invites.list({ signal })) await send(listed)
}

export async function inviteRevoke(call: Call): Promise<InviteInfo> {
  return call.node.invites.revoke(requiredParam(call, 'invite'), { signal: call.signal })
}

export async function leave(call: Call<never, { remainingBytes: number }>): Promise<{ left: true }> {
  await call.node.leave({ signal: call.signal, onProgress: call.onProgress })
  call.onLeft()
  return { left: true }
}

export async function forget(call: Call): Promise<{ forgotten: string[] }> {
  return { forgotten: await call.node.forget(requiredParam(call, 'peer'), { signal: call.signal }) }
}
