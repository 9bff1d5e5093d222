import { createHash, createHmac } from 'node:crypto'
import type { Exchange } from '../../web/exchange.ts'
import { secretsMatch } from '../../web/secrets.ts'
import { decoded, encoded, encodedPath } from '../../web/url-paths.ts'
import type { Credentials } from '../access-key.ts'
import { S3 } from '../limits.ts'
import { S3Error } from './errors.ts'
import { checkSigningTime } from './request-time.ts'

export const ALGORITHM = 'AWS4-HMAC-SHA256'
export const EMPTY_SHA256 = sha256('')
export const UNSIGNED = 'UNSIGNED-PAYLOAD'

/** The key that a request says it was signed with, and the check that it was. */
export interface Signer {
  keyId: string
  verify(key: Credentials): Signatures
}

/** What a request says of its own signature. */
interface Claim {
  credential: string
  signedHeaders: string[]
  signature: string
  /** As `20261231T235959Z`. */
  time: string
  payload: string
  /** Only a presigned URL has one. */
  lifetimeMs?: number
}

/** A request's signature, and then those of its chunks, each of which covers the one before. */
export class Signatures {
  constructor(
    /** The body's sha-256, or a word that says how it is sent. */
    readonly payload: string,
    private readonly sign: (kind: string, ...lines: string[]) => string = cannotSignChunks,
    private last = '',
  ) {}

  checkChunk(hash: string, given: string | undefined): void {
    this.check(given, this.sign(`${ALGORITHM}-PAYLOAD`, this.last, EMPTY_SHA256, hash))
  }

  checkTrailers(text: string, given: string | undefined): void {
    this.check(given, this.sign(`${ALGORITHM}-TRAILER`, this.last, sha256(text)))
  }

  private check(given: string | undefined, expected: string): void {
    if (!secretsMatch(given, expected))
      throw new S3Error('SignatureDoesNotMatch', 'A chunk of the body has a wrong signature.')
    this.last = expected
  }
}

export function v4SignerOf(exchange: Exchange, nowMs: number): Signer {
  return { keyId: claimOf(exchange).credential.split('/')[0]!, verify: (key) => authenticate(exchange, key, nowMs) }
}

/** Checks AWS's Signature Version 4, in the headers or in the query. Any region will do. */
export function authenticate(exchange: Exchange, { secretAccessKey }: Credentials, nowMs: number): Signatures {
  const claim = claimOf(exchange)
  const scope = claim.credential.split('/').slice(1)
  checkSigningTime(signedAtMs(claim), nowMs, claim.lifetimeMs)
  if (!isScopeAt(claim.time, scope))
    throw new S3Error(
      'AuthorizationHeaderMalformed',
      'The scope has to be DATE/REGION/s3/aws4_request, with the date of the request.',
    )
  const mustSign = ['host', ...Object.keys(exchange.request.headers).filter((name) => name.startsWith('x-amz-'))]
  const unsigned = mustSign.find((name) => !claim.signedHeaders.includes(name))
  if (unsigned !== undefined) throw new S3Error('AccessDenied', `The header ${unsigned} has to be signed.`)

  const signText = signV4(secretAccessKey, scope)
  const sign = (kind: string, ...lines: string[]): string =>
    signText([kind, claim.time, scope.join('/'), ...lines].join('\n'))
  // Most clients sign the path in one standard spelling, and a few as they send it.
  const paths = new Set([encodedPath(decoded(exchange.rawPath)), exchange.rawPath])
  for (const path of paths) {
    if (secretsMatch(claim.signature, sign(ALGORITHM, sha256(canonicalRequest(exchange, path, claim)))))
      return new Signatures(claim.payload, sign, claim.signature)
  }
  throw wrongSignature()
}

/** Whether the parts of a credential that follow its key are DATE/REGION/s3/aws4_request. */
export function isScopeAt(time: string, scope: string[]): boolean {
  return scope[0] === time.slice(0, 8) && scope.slice(2).join('/') === 's3/aws4_request'
}

export function signV4(secret: string, scope: string[]): (text: string) => string {
  const key = scope.reduce<string | Buffer>((last, part) => hmac(last, part), `AWS4${secret}`)
  return (text) => hmac(key, text).toString('hex')
}

export function wrongSignature(advice = ''): S3Error {
  return new S3Error(
    'SignatureDoesNotMatch',
    `The signature is wrong. Check the secret key, and that no proxy changes the request.${advice}`,
  )
}

function cannotSignChunks(): never {
  throw new S3Error('InvalidRequest', `Only a request that is signed with ${ALGORITHM} can have signed chunks.`)
}

function claimOf(exchange: Exchange): Claim {
  const authorization = exchange.header('authorization')
  if (authorization?.startsWith(`${ALGORITHM} `) === true) return claimInHeaders(exchange, authorization)
  if (authorization === undefined && exchange.query.get('X-Amz-Algorithm') === ALGORITHM) return claimInQuery(exchange)
  if (authorization !== undefined || exchange.query.has('X-Amz-Algorithm'))
    throw new S3Error(
      'InvalidRequest',
      `The authorization mechanism you have provided is not supported. Please use ${ALGORITHM}.`,
    )
  throw new S3Error('AccessDenied', 'The request is not signed. "ringstore s3 credentials" prints the keys.')
}

function claimInHeaders(exchange: Exchange, authorization: string): Claim {
  const [credential, signed, signature] = ['Credential', 'SignedHeaders', 'Signature'].map(
    (name) => new RegExp(`[ ,]${name}=([^, ]+)`).exec(authorization)?.[1],
  )
  if (credential === undefined || signed === undefined || signature === undefined)
    throw new S3Error('AuthorizationHeaderMalformed', 'It needs a Credential, SignedHeaders and a Signature.')
  const payload = exchange.header('x-amz-content-sha256') ?? (exchange.hasBody ? undefined : EMPTY_SHA256)
  if (payload === undefined)
    throw new S3Error('InvalidRequest', 'A request with a body needs the header x-amz-content-sha256.')
  const date = new Date(exchange.header('date') ?? '').toJSON() as string | null
  const time = exchange.header('x-amz-date') ?? date?.replace(/[-:]|\.\d+/g, '') ?? ''
  return { credential, signedHeaders: signed.split(';'), signature, time, payload }
}

function claimInQuery(exchange: Exchange): Claim {
  function param(name: string): string {
    const value = exchange.query.get(`X-Amz-${name}`)
    if (value === null) throw new S3Error('AuthorizationQueryParametersError', `A presigned URL needs X-Amz-${name}.`)
    return value
  }
  const lifetimeMs = Number(param('Expires')) * 1000
  if (!(lifetimeMs >= 0 && lifetimeMs <= S3.presignedMs))
    throw new S3Error(
      'AuthorizationQueryParametersError',
      `X-Amz-Expires may be ${S3.presignedMs / 1000} seconds at most.`,
    )
  return {
    credential: param('Credential'),
    signedHeaders: param('SignedHeaders').split(';'),
    signature: param('Signature'),
    time: param('Date'),
    payload: exchange.header('x-amz-content-sha256') ?? exchange.query.get('X-Amz-Content-Sha256') ?? UNSIGNED,
    lifetimeMs,
  }
}

function signedAtMs({ time }: Claim): number {
  const parts = /^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)Z$/
  return parts.test(time) ? Date.parse(time.replace(parts, '$1-$2-$3T$4:$5:$6Z')) : NaN
}

function canonicalRequest(
  { method, query, request }: Exchange,
  path: string,
  { signedHeaders, payload }: Claim,
): string {
  // A space sorts before all that an encoded name can have, and "=" does not.
  const pairs = [...query].filter(([name]) => name !== 'X-Amz-Signature').map((pair) => pair.map(encoded).join(' '))
  const headers = signedHeaders.map(
    (name) => `${name}:${(request.headersDistinct[name] ?? []).join(',').replace(/[ \t]+/g, ' ')}\n`,
  )
  return [
    method,
    path,
    pairs.sort().join('&').replaceAll(' ', '='),
    headers.join(''),
    signedHeaders.join(';'),
    payload,
  ].join('\n')
}

/** Node gives a header's bytes as Latin-1. */
function sha256(text: string): string {
  return createHash('sha256').update(text, 'latin1').digest('hex')
}

function hmac(key: string | Buffer, text: string): Buffer {
  return createHmac('sha256', key).update(text).digest()
}
