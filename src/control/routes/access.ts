import type { AdminInfo, DeviceInfo, Expelled, HostRef } from '../../index.ts'
import { flagParam, numberParam, requiredParam, type Call } from '../call.ts'

type LongList = 'letIn' | 'invites' | 'shares'

/** These lists can outgrow a frame, so each entry goes by itself, as a list of one. */
export type ExpelledPart = Partial<Pick<Expelled, LongList>>

/** `keep` has one id or name on each line. */
export async function expel(call: Call<ExpelledPart>): Promise<Omit<Expelled, LongList>> {
  const { letIn, invites, shares, ...rest } = await call.node.expel(requiredParam(call, 'target'), {
    secret: call.params.get('secret') ?? undefined,
    sinceMs: numberParam(call, 'sinceMs'),
    keep: call.params.get('keep')?.split('\n'),
    dryRun: flagParam(call, 'dryRun'),
    signal: call.signal,
  })
  for (const host of letIn) await call.send({ letIn: [host] })
  for (const invite of invites) await call.send({ invites: [invite] })
  for (const share of shares) await call.send({ shares: [share] })
  return rest
}

export async function deviceList({ node, signal, send }: Call<DeviceInfo>): Promise<void> {
  for (const device of await node.devices({ signal })) await send(device)
}

export async function adminList({ node, signal }: Call): Promise<{ admins: AdminInfo[] }> {
  return { admins: await node.admins.list({ signal }) }
}

export async function adminAdd(call: Call): Promise<AdminInfo> {
  return call.node.admins.add(requiredParam(call, 'member'), { signal: call.signal })
}

export async function adminRemove(call: Call): Promise<AdminInfo> {
  const options = { sinceMs: numberParam(call, 'sinceMs'), signal: call.signal }
  return call.node.admins.remove(requiredParam(call, 'admin'), options)
}

export async function adminClaim({ node, signal }: Call): Promise<{ hosts: HostRef[] }> {
  return { hosts: await node.admins.claim({ signal }) }
}

export async function replicasSet(call: Call): Promise<void> {
  const options = { secret: call.params.get('secret') ?? undefined, signal: call.signal }
  await call.node.setReplicas(Number(requiredParam(call, 'replicas')), options)
}
