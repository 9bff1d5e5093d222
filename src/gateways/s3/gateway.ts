import type { Exchange } from '../../web/exchange.ts'
import { handlerOf } from '../../web/handler.ts'
import type { Handler } from '../../web/listener.ts'
import { OpenVolumes } from '../../web/open-volumes.ts'
import type { GatewayContext } from '../context.ts'
import { KeyVolumes } from '../key-volumes.ts'
import { XML_HEAD, XML_TYPE } from '../markup.ts'
import { S3Call } from './call.ts'
import { Cors } from './cors.ts'
import { asS3Error, nameRequest, S3Error } from './errors.ts'
import { operationOf } from './operations.ts'
import { formOf, formSignerOf, isFormUpload, postObject } from './post-object.ts'
import { cachedRingTime } from './request-time.ts'
import { v2SignerOf } from './signature-v2.ts'
import { v4SignerOf } from './signature.ts'

/** Serves the user's volumes as S3's buckets. It keeps no state of its own, so any node that has a volume can serve it. */
export function s3Gateway(context: GatewayContext): Handler {
  const all = new OpenVolumes(context.node, context.leniency)
  const cors = new Cors(context.node)
  const ringTime = cachedRingTime(context.node)

  async function serve(exchange: Exchange): Promise<void> {
    const { method, response } = exchange
    nameRequest(exchange)
    // Without this on every answer, a browser would reuse for a script the copy that it had fetched for an <img>.
    response.setHeader('vary', 'Origin, Access-Control-Request-Headers, Access-Control-Request-Method')
    if (method === 'OPTIONS') return cors.answerPreflight(exchange)
    await cors.prepare(exchange)

    const node = context.node()
    const form = isFormUpload(exchange) ? await formOf(exchange) : undefined
    const nowMs = await ringTime()
    const signer =
      form === undefined ? (v2SignerOf(exchange, nowMs) ?? v4SignerOf(exchange, nowMs)) : formSignerOf(form)
    const key = await context.credentials.admit(exchange, ({ accessKeyId }) => accessKeyId === signer.keyId)
    if (key === undefined)
      throw new S3Error(
        'InvalidAccessKeyId',
        'This node has no such access key, or it has been revoked. "ringstore s3 keys" lists those that work.',
      )
    const volumes = new KeyVolumes(context.node, all, key)
    const call = new S3Call(exchange, signer.verify(key), node, volumes)
    if (method !== 'GET' && method !== 'HEAD') volumes.checkMayWrite()
    await all.retryingIfRemoved(exchange, () =>
      volumes.advisingOnRoom(form === undefined ? operationOf(call).run(call) : postObject(call, form, nowMs)),
    )
    if (call.key === '' && (method === 'PUT' || method === 'DELETE')) cors.forget()
  }

  return handlerOf(serve, (exchange, error) => {
    const refusal = asS3Error(error)
    exchange.reply(refusal.status, { ...refusal.headers, ...XML_TYPE }, XML_HEAD + refusal.markupFor(exchange).source)
  })
}
