import type { Exchange } from '../../web/exchange.ts'
import { HttpError } from '../../web/http-error.ts'
import { secretsMatch } from '../../web/secrets.ts'
import type { Credentials } from '../credentials.ts'

/** Checks the user and password. A mount sends the password alone, as a bearer token. */
export function authenticate(exchange: Exchange, { accessKeyId, secretAccessKey }: Credentials): void {
  const [scheme = '', given] = (exchange.header('authorization') ?? '').split(/ +/)
  const basic = Buffer.from(`${accessKeyId}:${secretAccessKey}`).toString('base64')
  if (/^(basic|bearer)$/i.test(scheme) && secretsMatch(given, /^basic$/i.test(scheme) ? basic : secretAccessKey)) return
  throw new HttpError(401, '"ringstore webdav credentials" prints the user and password.', {
    'www-authenticate': 'Basic realm="Ringstore"',
  })
}
