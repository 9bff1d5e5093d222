// The options that the calls on a volume's objects take. See ../options.ts.
import type { Signatures } from '../options.ts'
import type { Objects, Uploads } from './objects-api.ts'

export const OBJECTS_CALLS: Signatures<Objects> = {
  get: [1, {}],
  put: [2, { metadata: 'other' }],
  copy: [2, { metadata: 'other' }],
  remove: [1, {}],
  list: [0, { prefix: 'other', after: 'other', delimiter: 'other' }, 'direct'],
  getSetting: [1, {}],
  setSetting: [2, {}],
}

export const UPLOADS_CALLS: Signatures<Uploads> = {
  begin: [1, { metadata: 'other' }],
  get: [1, {}],
  list: [0, {}],
  putPart: [3, { metadata: 'other' }],
  parts: [1, {}],
  complete: [2, { metadata: 'other' }],
  abort: [1, {}],
}
