import { CONTENT_HEADERS } from '../../web/media-type.ts'
import { completeMultipartUpload } from './complete-multipart.ts'
import { COPY_SOURCE, copyObject } from './copy.ts'
import { listObjects } from './list-objects.ts'
import { listMultipartUploads, listParts } from './list-uploads.ts'
import { abortMultipartUpload, createMultipartUpload, uploadPart } from './multipart.ts'
import { deleteObject, deleteObjects, getObject, getObjectTagging, putObject } from './objects.ts'
import type { Operation } from './operation.ts'

const OVERRIDES = CONTENT_HEADERS.map((name) => `response-${name}`).join(' ')
const LISTING = 'prefix delimiter encoding-type'
const SOURCE = 'copy-source copy-source-if-*'

/** The calls that read, write and list objects. A row that something picks is tried before one that nothing picks. */
export const OBJECT_OPERATIONS: Operation[] = [
  { request: 'POST bucket', pickedBy: 'delete', run: deleteObjects },
  {
    request: 'GET bucket',
    pickedBy: 'uploads',
    params: `${LISTING} key-marker upload-id-marker max-uploads`,
    run: listMultipartUploads,
  },
  {
    request: 'GET bucket',
    pickedBy: 'list-type',
    params: `${LISTING} max-keys continuation-token start-after fetch-owner`,
    run: listObjects,
  },
  { request: 'GET bucket', params: `${LISTING} max-keys marker`, run: listObjects },
  { request: 'POST object', pickedBy: 'uploads', headers: 'meta-*', run: createMultipartUpload },
  {
    request: 'PUT object',
    pickedBy: 'uploadId',
    params: 'partNumber',
    headers: `${SOURCE} copy-source-range`,
    run: uploadPart,
  },
  { request: 'POST object', pickedBy: 'uploadId', headers: 'mp-object-size', run: completeMultipartUpload },
  { request: 'DELETE object', pickedBy: 'uploadId', run: abortMultipartUpload },
  { request: 'GET object', pickedBy: 'uploadId', params: 'max-parts part-number-marker', run: listParts },
  { request: 'GET object', pickedBy: 'tagging', run: getObjectTagging },
  { request: 'GET object', params: OVERRIDES, run: getObject },
  { request: 'HEAD object', params: OVERRIDES, run: getObject },
  {
    request: 'PUT object',
    pickedByHeader: COPY_SOURCE,
    headers: `${SOURCE} meta-* metadata-directive`,
    run: copyObject,
  },
  { request: 'PUT object', headers: 'meta-*', run: putObject },
  { request: 'DELETE object', run: deleteObject },
]
