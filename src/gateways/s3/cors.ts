import QuickLRU from 'quick-lru'
import type { Exchange } from '../../web/exchange.ts'
import { mayBeName, OpenVolumes } from '../../web/open-volumes.ts'
import type { GatewayContext } from '../context.ts'
import { S3_CORS } from '../limits.ts'
import { targetOf } from './call.ts'
import { CORS_METHODS, corsRulesOf, ruleFor, type CorsRule } from './cors-rules.ts'
import { S3Error } from './errors.ts'

/**
 * Tells browsers which pages may use a bucket. This comes before any signature is checked, as a preflight has none,
 * and a page should be able to read that its URL has expired. So any page that the user visits can ask. A bucket whose
 * rules do not allow that page gives the same answer as one that does not exist.
 */
export class Cors {
  private readonly volumes: OpenVolumes
  private readonly known = new QuickLRU<string, Promise<CorsRule[]>>({
    maxSize: S3_CORS.buckets,
    maxAge: S3_CORS.freshMs,
  })
  private lookups = 0

  constructor(node: GatewayContext['node']) {
    // The rules give no access, so the last ones in reach will do. A page can then read why the bucket is unavailable.
    this.volumes = new OpenVolumes(node, { allowStale: true })
  }

  async answerPreflight(exchange: Exchange): Promise<void> {
    const [origin, method = ''] = [exchange.header('origin'), exchange.header('access-control-request-method')]
    if (origin === undefined || !CORS_METHODS.includes(method))
      throw new S3Error(
        'BadRequest',
        `A preflight needs an Origin, and an Access-Control-Request-Method that is one of ${CORS_METHODS.join(', ')}.`,
      )
    const asked = exchange.header('access-control-request-headers')?.toLowerCase() ?? ''
    const headers = [...new Set(asked.match(/[^,\s]+/g))]
    if (headers.length > S3_CORS.askedHeaders)
      throw new S3Error('BadRequest', `A preflight may ask for ${S3_CORS.askedHeaders} headers.`)
    const rule = ruleFor(await this.rulesOf(exchange), origin, method, headers)
    if (rule === undefined)
      throw new S3Error(
        'AccessForbidden',
        'This node finds no bucket of that name with a CORS rule for this origin, method and headers. ' +
          '"aws s3api put-bucket-cors" sets the rules.',
      )
    allow(exchange, rule, origin)
    exchange.reply(200, headers.length > 0 ? { 'access-control-allow-headers': headers.join(', ') } : {})
  }

  /** Sets the headers that the answer will have, be it an error or not. */
  async prepare(exchange: Exchange): Promise<void> {
    const origin = exchange.header('origin')
    if (origin === undefined) return
    const rule = ruleFor(await this.rulesOf(exchange), origin, exchange.method, [])
    if (rule !== undefined) allow(exchange, rule, origin)
  }

  /** For when a bucket or its rules may have changed. */
  forget(): void {
    this.known.clear()
    this.volumes.forget()
  }

  private async rulesOf(exchange: Exchange): Promise<CorsRule[]> {
    const { bucket } = targetOf(exchange)
    const known = this.known.get(bucket)
    if (known !== undefined) return known
    if (bucket === '' || !mayBeName(bucket) || this.lookups >= S3_CORS.buckets) return []
    const rules = this.lookUp(bucket)
    this.known.set(bucket, rules)
    return rules
  }

  private async lookUp(bucket: string): Promise<CorsRule[]> {
    this.lookups++
    try {
      const volume = await this.volumes.find(bucket)
      return volume === undefined ? [] : await corsRulesOf(volume, AbortSignal.timeout(S3_CORS.lookupMs))
    } catch {
      // An error would tell a stranger that the bucket exists. GetBucketCors reports it to whoever has a key.
      return []
    } finally {
      this.lookups--
    }
  }
}

function allow({ response }: Exchange, rule: CorsRule, origin: string): void {
  const isForAll = rule.AllowedOrigin.includes('*')
  const headers = {
    'allow-origin': isForAll ? '*' : origin,
    'allow-credentials': isForAll ? '' : 'true',
    'allow-methods': rule.AllowedMethod.join(', '),
    'expose-headers': rule.ExposeHeader.join(', '),
    'max-age': rule.MaxAgeSeconds.join(''),
  }
  for (const [name, value] of Object.entries(headers))
    if (value !== '') response.setHeader(`access-control-${name}`, value)
}
