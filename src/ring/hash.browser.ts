import { sha256 as nobleSha256 } from '@noble/hashes/sha2.js'
import { bytesToHex, hexToBytes, utf8ToBytes } from '@noble/hashes/utils.js'
import type * as OnNode from './hash.ts'

export const sha256: typeof OnNode.sha256 = (...parts) => {
  const hash = nobleSha256.create()
  for (const part of parts) hash.update(typeof part === 'string' ? utf8ToBytes(part) : part)
  return hash.digest()
}

export const toHex: typeof OnNode.toHex = bytesToHex
export const fromHex: typeof OnNode.fromHex = hexToBytes

export const sha256Hex: typeof OnNode.sha256Hex = (bytes) => toHex(sha256(bytes))
