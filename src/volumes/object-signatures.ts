// The options that the calls on a volume's objects take. See ../options.ts.
import type { Signatures } from '../options.ts'
import type { Objects, Uploads } from './objects-api.ts'

export const OBJECTS_CALLS: Signatures<Objects> = {
  get: [1, {}],
  getVersion: [1, { versionId: 'other' }],
  put: [2, { metadata: 'other', tags: 'other', onlyIf: 'other' }],
  copy: [2, { versionId: 'other', metadata: 'other', tags: 'other', onlyIf: 'other' }],
  remove: [1, { onlyIf: 'other' }],
  removeVersion: [2, { onlyIf: 'other' }],
  setTags: [2, { versionId: 'other' }],
  list: [0, { prefix: 'other', after: 'other', delimiter: 'other' }, 'direct'],
  listVersions: [0, { prefix: 'other', after: 'other', afterVersionId: 'other', delimiter: 'other' }, 'direct'],
  getVersioning: [0, {}],
  setVersioning: [1, {}],
  getLifecycle: [0, {}],
  setLifecycle: [1, {}],
  applyLifecycle: [0, {}],
  getSetting: [1, {}],
  setSetting: [2, {}],
}

export const UPLOADS_CALLS: Signatures<Uploads> = {
  begin: [1, { metadata: 'other', tags: 'other' }],
  get: [1, {}],
  list: [0, {}],
  putPart: [3, { metadata: 'other' }],
  parts: [1, {}],
  complete: [2, { metadata: 'other', checksums: 'array', onlyIf: 'other' }],
  abort: [1, {}],
}
