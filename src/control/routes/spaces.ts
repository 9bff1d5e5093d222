import { UnavailableError } from '../../errors.ts'
import type { Rollback, SecretState, SpaceInfo, VolumeInfo } from '../../index.ts'
import { flagParam, requiredParam, spaceOf, writeOptions, type Call } from '../call.ts'

export async function spaceCreate(call: Call): Promise<SpaceInfo> {
  const options = { public: flagParam(call, 'public'), ...writeOptions(call) }
  return infoOf(await call.node.spaces.create(requiredParam(call, 'name'), options))
}

/** With no name it changes nothing, and so only checks the token. */
export async function spaceOpen(call: Call): Promise<SpaceInfo> {
  const options = { name: call.params.get('name') ?? undefined, ...writeOptions(call) }
  return infoOf(await call.node.spaces.open(requiredParam(call, 'token'), options))
}

export function spaceRemove(call: Call): Promise<{ freed: boolean }> {
  return call.node.spaces.remove(requiredParam(call, 'space'), writeOptions(call))
}

export function spaceUndelete(call: Call): Promise<Rollback> {
  const options = { as: call.params.get('as') ?? undefined, ...writeOptions(call) }
  return call.node.spaces.undelete(requiredParam(call, 'space'), options)
}

export async function spaceRollback(call: Call): Promise<Rollback> {
  const options = { dryRun: flagParam(call, 'dryRun'), ...writeOptions(call) }
  return (await spaceOf(call)).rollback(Number(requiredParam(call, 'atMs')), options)
}

export async function spaceList({ node, signal, send }: Call<SpaceInfo>): Promise<void> {
  let incomplete: Error | undefined
  for (const space of await node.spaces.list({ signal, onIncomplete: (error) => (incomplete = error) }))
    await send(space)
  if (incomplete !== undefined) throw incomplete
}

export async function secret({ node }: Call): Promise<{ secret: string }> {
  return { secret: await node.spaces.secret() }
}

export async function secretState({ node }: Call): Promise<{ state: SecretState }> {
  return { state: await node.spaces.secretState() }
}

export async function secretForget({ node, signal }: Call): Promise<void> {
  await node.spaces.forgetSecret({ signal })
}

/** Gives the secret's spaces, and then its volumes. */
export async function recover(call: Call<SpaceInfo & { volume?: true }>): Promise<void> {
  const spaces = await call.node.spaces.recover(requiredParam(call, 'secret'), { signal: call.signal })
  for (const space of spaces) await call.send(space)
  let incomplete: Error | undefined
  const volumes = await call.node.volumes.list({ signal: call.signal, onIncomplete: (error) => (incomplete = error) })
  for (const volume of volumes) await call.send({ ...infoOf(volume), volume: true })
  if (incomplete !== undefined)
    throw new UnavailableError(
      `This node has the secret now, but could not list all of its volumes. ${incomplete.message}`,
    )
}

function infoOf({ id, name, public: open, own, writable, revoked }: SpaceInfo | VolumeInfo): SpaceInfo {
  return { id, name, public: open, own, writable, revoked }
}
