import type { S3Call } from './call.ts'

/** One S3 call that is served, with all that a request for it may ask. Lists are names with spaces between. */
export interface Operation {
  /** The method and its target. */
  request: `${'GET' | 'HEAD' | 'PUT' | 'POST' | 'DELETE'} ${'service' | 'bucket' | 'object'}`
  /** The query parameter that picks this call, if one does. */
  pickedBy?: string
  /** The header that picks it, if one does. */
  pickedByHeader?: string
  /** The other query parameters that it takes. */
  params?: string
  /** The `x-amz-` headers that it acts on, without that prefix. `meta-*` stands for all that begin with `meta-`. */
  headers?: string
  /** Which of `if-match`, `if-none-match` and `if-unmodified-since` a write honours. */
  conditions?: string
  run(call: S3Call): Promise<void>
}
