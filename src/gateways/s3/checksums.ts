import { createHash } from 'node:crypto'
import { crc32 } from 'node:zlib'
import type { Metadata } from '../../index.ts'
import { notImplemented } from './errors.ts'

export interface Hasher {
  update(bytes: Uint8Array): unknown
  digest(): Buffer
}

/** Reflected, as the CRCs shift to the right. */
const POLYNOMIALS: Partial<Record<Algorithm, bigint>> = {
  crc32: 0xedb88320n,
  crc32c: 0x82f63b78n,
  crc64nvme: 0x9a6c9329ac4bc9b5n,
}

export const ALGORITHMS = ['crc32', 'crc32c', 'crc64nvme', 'sha1', 'sha256'] as const
export type Algorithm = (typeof ALGORITHMS)[number]

/** Its name as a header, as a trailer, and in metadata. */
export function headerOf(algorithm: Algorithm): string {
  return `x-amz-checksum-${algorithm}`
}

export function algorithmNamed(name: string | undefined): Algorithm | undefined {
  const algorithm = ALGORITHMS.find((known) => known === name?.toLowerCase())
  if (algorithm === undefined && name !== undefined) throw notImplemented(`the checksum ${name}`)
  return algorithm
}

export function isCrc(algorithm: Algorithm): boolean {
  return algorithm in POLYNOMIALS
}

/** The checksums in some metadata, as XML names them. */
export function checksumFields(metadata: Metadata): Record<string, string | undefined> {
  return Object.fromEntries(
    ALGORITHMS.map((algorithm) => [`Checksum${algorithm.toUpperCase()}`, metadata[headerOf(algorithm)]]),
  )
}

export async function hasherOf(algorithm: Algorithm): Promise<Hasher> {
  if (!isCrc(algorithm)) return createHash(algorithm)
  if (algorithm === 'crc32') {
    let value = 0
    // Given no bytes, zlib may start over.
    return {
      update: (bytes) => (value = bytes.length === 0 ? value : crc32(bytes, value)),
      digest: () => bytesOf(BigInt(value), 4),
    }
  }
  const { createCRC32, createCRC64 } = await import('hash-wasm')
  const polynomial = POLYNOMIALS[algorithm]!
  const crc = await (algorithm === 'crc32c' ? createCRC32(Number(polynomial)) : createCRC64(polynomial.toString(16)))
  return { update: (bytes) => crc.update(bytes), digest: () => Buffer.from(crc.digest('binary')) }
}

/** The CRC of some parts one after another, from the CRC and length of each. Each byte multiplies what is before it by x^8. */
export function joinedCrc(algorithm: Algorithm, parts: { digest: Buffer; size: number }[]): Buffer {
  const polynomial = POLYNOMIALS[algorithm]!
  const length = parts[0]!.digest.length
  const one = 1n << BigInt(8 * length - 1)
  const powers = new Map<number, bigint>()

  function times(a: bigint, b: bigint): bigint {
    let product = 0n
    for (let bit = one; bit > 0n; bit >>= 1n, b = (b >> 1n) ^ (b & 1n ? polynomial : 0n)) if (a & bit) product ^= b
    return product
  }

  function shiftOf(bytes: number): bigint {
    if (bytes === 0) return one
    if (!powers.has(bytes)) {
      const half = shiftOf(Math.floor(bytes / 2))
      powers.set(bytes, times(times(half, half), bytes % 2 === 0 ? one : one >> 8n))
    }
    return powers.get(bytes)!
  }

  return bytesOf(
    parts.reduce((crc, { digest, size }) => times(crc, shiftOf(size)) ^ BigInt(`0x${digest.toString('hex')}`), 0n),
    length,
  )
}

function bytesOf(value: bigint, length: number): Buffer {
  return Buffer.from(value.toString(16).padStart(2 * length, '0'), 'hex')
}
