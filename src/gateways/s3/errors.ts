import { randomBytes } from 'node:crypto'
import { codeOf, NotFoundError } from '../../errors.ts'
import type { Exchange } from '../../web/exchange.ts'
import { asHttpError, HttpError } from '../../web/http-error.ts'
import { fields, tag, type Markup } from '../markup.ts'
import { MalformedXmlError } from '../xml.ts'

const STATUSES = {
  AccessDenied: 403,
  AccessForbidden: 403,
  AuthorizationHeaderMalformed: 400,
  AuthorizationQueryParametersError: 400,
  BadDigest: 400,
  BadRequest: 400,
  BucketAlreadyExists: 409,
  BucketAlreadyOwnedByYou: 409,
  BucketNotEmpty: 409,
  ConditionalRequestConflict: 409,
  EntityTooLarge: 400,
  EntityTooSmall: 400,
  IllegalVersioningConfigurationException: 400,
  IncompleteBody: 400,
  InsufficientStorage: 507,
  InternalError: 500,
  InvalidAccessKeyId: 403,
  InvalidArgument: 400,
  InvalidBucketName: 400,
  InvalidBucketState: 409,
  InvalidDigest: 400,
  InvalidPart: 400,
  InvalidPartNumber: 416,
  InvalidPartOrder: 400,
  InvalidPolicyDocument: 400,
  InvalidRange: 416,
  InvalidRequest: 400,
  InvalidTag: 400,
  InvalidURI: 400,
  KeyTooLongError: 400,
  MalformedPOSTRequest: 400,
  MalformedXML: 400,
  MaxPostPreDataLengthExceededError: 400,
  MetadataTooLarge: 400,
  MethodNotAllowed: 405,
  MissingContentLength: 411,
  NoSuchBucket: 404,
  NoSuchBucketPolicy: 404,
  NoSuchCORSConfiguration: 404,
  NoSuchConfiguration: 404,
  NoSuchKey: 404,
  NoSuchLifecycleConfiguration: 404,
  NoSuchTagSet: 404,
  NoSuchUpload: 404,
  NoSuchVersion: 404,
  NoSuchWebsiteConfiguration: 404,
  NotImplemented: 501,
  ObjectLockConfigurationNotFoundError: 404,
  OperationAborted: 409,
  PreconditionFailed: 412,
  ReplicationConfigurationNotFoundError: 404,
  RequestTimeTooSkewed: 403,
  ServerSideEncryptionConfigurationNotFoundError: 404,
  ServiceUnavailable: 503,
  SignatureDoesNotMatch: 403,
  SlowDown: 503,
  XAmzContentSHA256Mismatch: 400,
}

const ID_HEADERS = ['x-amz-request-id', 'x-amz-id-2']

type Code = keyof typeof STATUSES

const BY_STATUS: Record<number, Code> = {
  400: 'InvalidArgument',
  403: 'AccessDenied',
  412: 'PreconditionFailed',
  413: 'EntityTooLarge',
  416: 'InvalidRange',
  503: 'ServiceUnavailable',
  507: 'InsufficientStorage',
}

/** `details` are further elements of the error's XML, such as `{ Key }` or `{ Condition: 'If-Match' }`. */
export class S3Error extends HttpError {
  constructor(
    readonly code: Code,
    message: string,
    headers?: HttpError['headers'],
    readonly details: Record<string, string | number | undefined> = {},
  ) {
    super(STATUSES[code], message, headers)
  }

  markupFor({ rawPath, response }: Exchange): Markup {
    const [RequestId, HostId] = ID_HEADERS.map((name) => String(response.getHeader(name)))
    const { code: Code, message: Message, details } = this
    return tag('Error', fields({ Code, Message, ...details, Resource: rawPath, RequestId, HostId }))
  }
}

/** Gives a request the ids that every answer of S3 has. Clients put them in their logs, and some need them to be there. */
export function nameRequest({ response }: Exchange): void {
  const id = randomBytes(8).toString('hex').toUpperCase()
  for (const name of ID_HEADERS) response.setHeader(name, id)
}

/** A block that is lost is an internal error. A client would take "not found" to mean that the object was deleted. */
export function asS3Error(error: unknown): S3Error {
  if (error instanceof S3Error) return error
  const { status, message, headers } = asHttpError(error)
  if (error instanceof MalformedXmlError) return new S3Error('MalformedXML', message)
  if (error instanceof NotFoundError && codeOf(error) === 'EREMOVED') return new S3Error('NoSuchBucket', message)
  return new S3Error(BY_STATUS[status] ?? 'InternalError', message, headers)
}

export function notImplemented(what: string): S3Error {
  return new S3Error('NotImplemented', `Ringstore does not implement ${what}.`)
}

export function noSuchKey(key?: string, headers?: HttpError['headers']): S3Error {
  return new S3Error('NoSuchKey', 'The bucket has no such key.', headers, { Key: key })
}
