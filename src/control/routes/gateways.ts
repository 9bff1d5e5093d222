import { UnavailableError } from '../../errors.ts'
import type { Credentials } from '../../gateways/credentials.ts'
import type { Gateways } from '../../gateways/gateways.ts'
import { flagParam, type Call } from '../call.ts'

/** `rotate` first makes new credentials, and `set` takes another node's. */
export async function gatewayAccess(call: Call): Promise<Credentials & Gateways['urls'] & { hasSecret: boolean }> {
  if (call.gateways === undefined) throw new UnavailableError('This node runs no gateways.')
  const { credentials, urls } = call.gateways
  const given = call.params.get('set') ?? undefined
  const replacing = given !== undefined || flagParam(call, 'rotate')
  return {
    ...(await (replacing ? credentials.replace(given) : credentials.get())),
    ...urls,
    hasSecret: await call.node.spaces.hasSecret(),
  }
}
