import { CID } from 'multiformats/cid'
import { InvalidInputError } from '../errors.ts'

const LARGEST_INTEGER = 2n ** 64n - 1n

/**
 * A deep copy of a value for the `cbor` codec. It refuses whatever would not be read back as it was written, and says
 * where in the value that is. The encoder alone names no place, and would turn a `Map` into an object. CBOR has one
 * kind of integer, so a bigint that fits a number is read back as one.
 */
export function cborValue(value: unknown, path = 'value', parents: unknown[] = []): unknown {
  const refuse = (fault: string): never => {
    throw new InvalidInputError(
      `The cbor codec cannot encode ${path.slice(0, 200)}, which ${fault}. ` +
        'It takes null, booleans, finite numbers, strings, Uint8Arrays, CIDs, and arrays and objects of those.',
    )
  }
  if (value === null || typeof value === 'boolean') return value
  if (value === undefined) return refuse('is undefined')
  if (typeof value === 'number') return Number.isFinite(value) ? value : refuse(`is ${value}`)
  if (typeof value === 'string') return value.isWellFormed() ? value : refuse('is not valid Unicode')
  if (typeof value === 'bigint')
    return value <= LARGEST_INTEGER && ~value <= LARGEST_INTEGER ? value : refuse('needs over 64 bits')
  if (typeof value !== 'object') return refuse(`is a ${typeof value}`)
  if (value instanceof Uint8Array) return new Uint8Array(value)
  // The encoder mistakes an object for a CID if its "/" and "bytes" properties are the same.
  if ('/' in value && 'bytes' in value && value['/'] === value.bytes && !(value.bytes instanceof Uint8Array))
    return refuse('has equal values under "/" and "bytes", as only a CID may')
  const cid = CID.asCID(value)
  if (cid !== null) return cid
  if (parents.includes(value)) return refuse('contains itself')

  const within = [...parents, value]
  if (Array.isArray(value)) return Array.from(value, (item, index) => cborValue(item, `${path}[${index}]`, within))
  const type = Object.prototype.toString.call(value).slice('[object '.length, -1)
  if (type !== 'Object') return refuse(`is of type ${type}`)
  // What a class keeps in private fields or behind getters would be left out.
  const prototype: unknown = Object.getPrototypeOf(value)
  if (prototype !== null && Object.getPrototypeOf(prototype) !== null) return refuse('is an instance of a class')
  return Object.fromEntries(
    Object.entries(value).map(([name, item]) =>
      name.isWellFormed()
        ? [name, cborValue(item, `${path}.${name}`, within)]
        : refuse('has a name that is not valid Unicode'),
    ),
  )
}
