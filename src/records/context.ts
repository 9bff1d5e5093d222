import { equals } from 'uint8arrays/equals'
import { PastedForm } from '../access/pasted.ts'
import { decoding } from '../access/signatures.ts'
import { InvalidInputError } from '../errors.ts'
import { fromHex } from '../ring/hash.ts'
import type { Id } from '../ring/id.ts'
import * as pb from './pb/records.ts'
import type { Context } from './versions.ts'

const FORM = new PastedForm(
  'ctx1',
  'context',
  'That is not a context: one begins with "ctx1", and comes from a read or a write.',
)

function markOf(id: Id): Uint8Array {
  return fromHex(id.slice(0, 16))
}

export function formatContext(id: Id, context: Context): string {
  return FORM.format(pb.Context.encode({ ...context, record: markOf(id) }))
}

export function parseContext(id: Id, pasted: string): Context {
  const bytes = FORM.parse(pasted)
  const { record, ...context } = decoding('The context', () => pb.Context.decode(bytes))
  if (equals(record, markOf(id))) return context
  throw new InvalidInputError(
    'The context comes from another key or space. Read this key, and use the context that it gives.',
  )
}
