import { handlerOf } from '../../web/handler.ts'
import type { Handler } from '../../web/listener.ts'
import { OpenVolumes } from '../../web/open-volumes.ts'
import { advisingOnRoom } from '../../web/room-advice.ts'
import type { GatewayContext } from '../context.ts'
import { XML_HEAD, XML_TYPE } from '../markup.ts'
import { S3Call } from './call.ts'
import { asS3Error } from './errors.ts'
import { operationOf } from './operations.ts'
import { authenticate } from './signature.ts'

/** Serves the user's volumes as S3's buckets. It keeps no state of its own, so any node that has a volume can serve it. */
export function s3Gateway(context: GatewayContext): Handler {
  const volumes = new OpenVolumes(context.node, context.leniency)
  return handlerOf(
    async (exchange) => {
      const node = context.node()
      const call = new S3Call(exchange, authenticate(exchange, await context.credentials.get()), node, volumes)
      await volumes.retryingIfRemoved(exchange, () => advisingOnRoom(context.node, operationOf(call)(call)))
    },
    (exchange, error) => {
      const { status, headers, markup } = asS3Error(error)
      exchange.reply(status, { ...headers, ...XML_TYPE }, XML_HEAD + markup.source)
    },
  )
}
