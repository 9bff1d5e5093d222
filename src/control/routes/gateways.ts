import { InvalidInputError, UnavailableError } from '../../errors.ts'
import { isLimited, type AccessKey } from '../../gateways/access-key.ts'
import type { Gateways } from '../../gateways/gateways.ts'
import { flagParam, requiredParam, type Call } from '../call.ts'

/** A key without its secret. */
export type ListedKey = Omit<AccessKey, 'secretAccessKey'>

/** Gives the main key. `rotate` first replaces it, `set` takes another node's key, and a limit makes a new key. */
export async function gatewayAccess(call: Call): Promise<AccessKey & Gateways['urls'] & { hasSecret: boolean }> {
  return { ...(await keyFor(call)), ...gatewaysOf(call).urls, hasSecret: await call.node.spaces.hasSecret() }
}

export async function gatewayKeys(call: Call): Promise<{ keys: ListedKey[] }> {
  return { keys: (await gatewaysOf(call).credentials.list()).map(listed) }
}

export async function gatewayRevoke(call: Call): Promise<ListedKey> {
  return listed(await gatewaysOf(call).credentials.revoke(requiredParam(call, 'id')))
}

export async function mountAccess(call: Call): Promise<{ webdav: string; secret: string }> {
  const { urls, credentials } = gatewaysOf(call)
  return { webdav: urls.webdav, secret: credentials.mountKey.secretAccessKey }
}

async function keyFor(call: Call): Promise<AccessKey> {
  const { credentials } = gatewaysOf(call)
  const { params } = call
  const limits = {
    volume: params.has('volume') ? await volumeNamed(call, params.get('volume')!) : undefined,
    readOnly: flagParam(call, 'readOnly'),
  }
  if (isLimited(limits)) return credentials.add(limits)
  if (params.has('set')) return credentials.adopt(params.get('set')!)
  return flagParam(call, 'rotate') ? credentials.rotate() : credentials.get()
}

async function volumeNamed({ node, signal }: Call, given: string): Promise<AccessKey['volume']> {
  const { name, id } = await node.volumes.open(given, { signal })
  if (name !== undefined) return { name, id }
  throw new InvalidInputError('A key is for a volume on your list. Give the token to "ringstore volume open" first.')
}

function gatewaysOf({ gateways }: Call): Gateways {
  if (gateways === undefined) throw new UnavailableError('This node runs no gateways.')
  return gateways
}

function listed({ accessKeyId, volume, readOnly = false, createdAtMs }: AccessKey): ListedKey {
  return { accessKeyId, volume, readOnly, createdAtMs }
}
