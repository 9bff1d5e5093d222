import { CID } from 'multiformats/cid'
import { InvalidInputError, messageOf } from '../errors.ts'

/** Reads a CID as people paste it: with spaces or quotes around it, or with its base32 in capitals. */
export function parseCid(input: CID | string): CID {
  if (typeof input !== 'string') {
    const cid = CID.asCID(input)
    if (cid === null) throw new InvalidInputError('Expected a CID, or a CID as a string.')
    return cid
  }
  const text = input.replace(/^[\s"'`]+/, '').replace(/(?<![\s"'`])[\s"'`]+$/, '')
  try {
    return CID.parse(text.startsWith('B') ? text.toLowerCase() : text)
  } catch (error) {
    throw new InvalidInputError(`${JSON.stringify(text.slice(0, 100))} is not a CID: ${messageOf(error)}.`)
  }
}
