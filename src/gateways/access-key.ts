// What an S3 or WebDAV key is, and how one is made and read.

import { randomBytes } from 'node:crypto'

export interface Credentials {
  accessKeyId: string
  secretAccessKey: string
}

/** What a key may do. With neither limit, it may do anything to all of the user's volumes. */
export interface KeyLimits {
  /** The id tells the volume from any that is given its name later. */
  volume?: { name: string; id: string } | undefined
  readOnly?: boolean | undefined
}

export interface AccessKey extends Credentials, KeyLimits {
  /** The node's main key has none. */
  createdAtMs?: number | undefined
}

export function isLimited({ volume, readOnly }: KeyLimits): boolean {
  return volume !== undefined || readOnly === true
}

export function newCredentials(): Credentials {
  return {
    accessKeyId: `RS${randomBytes(9).toString('hex').toUpperCase()}`,
    secretAccessKey: randomBytes(20).toString('hex'),
  }
}

/**
 * Reads a key from parsed JSON. Its id and secret are only letters and digits, so they are safe in a shell, a header or
 * a config file. A limit that cannot be read spoils the key, since to skip the limit would widen it.
 */
export function keyIn(given: unknown): AccessKey | undefined {
  const { accessKeyId, secretAccessKey, volume, readOnly, createdAtMs } = Object(given) as AccessKey
  const { name, id } = Object(volume) as NonNullable<KeyLimits['volume']>
  const fits =
    [accessKeyId, secretAccessKey].every((text) => typeof text === 'string' && /^[a-z\d]{16,128}$/i.test(text)) &&
    (volume === undefined || (typeof name === 'string' && typeof id === 'string')) &&
    (readOnly === undefined || typeof readOnly === 'boolean') &&
    (createdAtMs === undefined || Number.isSafeInteger(createdAtMs))
  if (!fits) return undefined
  const key = { accessKeyId, secretAccessKey }
  return isLimited({ volume, readOnly })
    ? { ...key, volume: volume && { name, id }, readOnly: readOnly ?? false, createdAtMs }
    : key
}
