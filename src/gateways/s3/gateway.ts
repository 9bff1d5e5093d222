import { handlerOf } from '../../web/handler.ts'
import type { Handler } from '../../web/listener.ts'
import { OpenVolumes } from '../../web/open-volumes.ts'
import type { GatewayContext } from '../context.ts'
import { KeyVolumes } from '../key-volumes.ts'
import { XML_HEAD, XML_TYPE } from '../markup.ts'
import { S3Call } from './call.ts'
import { asS3Error, S3Error } from './errors.ts'
import { operationOf } from './operations.ts'
import { authenticate, claimedKeyId } from './signature.ts'

/** Serves the user's volumes as S3's buckets. It keeps no state of its own, so any node that has a volume can serve it. */
export function s3Gateway(context: GatewayContext): Handler {
  const all = new OpenVolumes(context.node, context.leniency)
  return handlerOf(
    async (exchange) => {
      const node = context.node()
      const keyId = claimedKeyId(exchange)
      const key = await context.credentials.admit(exchange, ({ accessKeyId }) => accessKeyId === keyId)
      if (key === undefined)
        throw new S3Error(
          'InvalidAccessKeyId',
          'This node has no such access key, or it has been revoked. "ringstore s3 keys" lists those that work.',
        )
      const volumes = new KeyVolumes(context.node, all, key)
      const call = new S3Call(exchange, authenticate(exchange, key), node, volumes)
      if (exchange.method !== 'GET' && exchange.method !== 'HEAD') volumes.checkMayWrite()
      await all.retryingIfRemoved(exchange, () => volumes.advisingOnRoom(operationOf(call).run(call)))
    },
    (exchange, error) => {
      const { status, headers, markup } = asS3Error(error)
      exchange.reply(status, { ...headers, ...XML_TYPE }, XML_HEAD + markup.source)
    },
  )
}
