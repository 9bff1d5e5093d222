import * as dagCbor from '@ipld/dag-cbor'
import * as dagPb from '@ipld/dag-pb'
import { createUnsafe } from 'multiformats/block'
import type { CID } from 'multiformats/cid'
import * as json from 'multiformats/codecs/json'
import * as raw from 'multiformats/codecs/raw'
import { InvalidInputError, messageOf } from '../errors.ts'
import type { Block } from '../index.ts'

const PLAIN_CBOR = 0x51
const WITHOUT_LINKS: number[] = [raw.code, json.code, PLAIN_CBOR]

/** What a block leads to, in order. It fails if it cannot tell. */
export function linksOf({ cid, bytes }: Block): CID[] {
  try {
    if (WITHOUT_LINKS.includes(cid.code)) return []
    if (cid.code === dagPb.code) return dagPb.decode(bytes).Links.map(({ Hash }) => Hash)
    if (cid.code === dagCbor.code)
      return Array.from(createUnsafe({ cid, bytes, codec: dagCbor }).links(), ([, link]) => link)
    throw new Error(`its codec is 0x${cid.code.toString(16)}, and only dag-pb and dag-cbor are known`)
  } catch (error) {
    throw new InvalidInputError(`The links of the block ${cid.toString()} cannot be read: ${messageOf(error)}.`)
  }
}
