import type { Exchange } from '../../web/exchange.ts'
import { HttpError } from '../../web/http-error.ts'
import { secretsMatch } from '../../web/secrets.ts'
import type { AccessKey } from '../access-key.ts'
import type { AccessKeys } from '../credentials.ts'

/** Gives the key whose user and password the request has. The password alone will do, as a bearer token. */
export async function authenticate(exchange: Exchange, keys: AccessKeys): Promise<AccessKey> {
  const [scheme = '', given] = (exchange.header('authorization') ?? '').split(/ +/)
  function isShown({ accessKeyId, secretAccessKey }: AccessKey): boolean {
    if (/^bearer$/i.test(scheme)) return secretsMatch(given, secretAccessKey)
    const basic = Buffer.from(`${accessKeyId}:${secretAccessKey}`).toString('base64')
    return /^basic$/i.test(scheme) && secretsMatch(given, basic)
  }
  const key = isShown(keys.mountKey) ? keys.mountKey : await keys.admit(exchange, isShown)
  if (key !== undefined) return key
  const cause = given === undefined ? '' : 'The user or password is wrong, or the key has been revoked. '
  throw new HttpError(401, `${cause}"ringstore webdav credentials" prints the user and password.`, {
    'www-authenticate': 'Basic realm="Ringstore"',
  })
}
