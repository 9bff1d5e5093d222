import { CONTENT_HEADERS } from '../../web/media-type.ts'
import { completeMultipartUpload } from './complete-multipart.ts'
import { COPY_SOURCE, copyObject } from './copy.ts'
import { deleteObject, deleteObjects } from './delete-objects.ts'
import { getObject, getObjectAttributes } from './get-object.ts'
import { deleteBucketLifecycle, getBucketLifecycle, putBucketLifecycle } from './lifecycle.ts'
import { listObjects } from './list-objects.ts'
import { listMultipartUploads, listParts } from './list-uploads.ts'
import { abortMultipartUpload, createMultipartUpload, uploadPart } from './multipart.ts'
import { deleteObjectTagging, getObjectTagging, putObjectTagging } from './object-tags.ts'
import { putObject } from './objects.ts'
import type { Operation } from './operation.ts'
import { getBucketVersioning, listObjectVersions, putBucketVersioning } from './versioning.ts'

const OVERRIDES = CONTENT_HEADERS.map((name) => `response-${name}`).join(' ')
const READING = `${OVERRIDES} versionId partNumber`
const CONDITIONS = 'if-match if-none-match'
const LISTING = 'prefix delimiter encoding-type'
const SOURCE = 'copy-source copy-source-if-*'

/** The calls that read, write and list objects. A row that something picks is tried before one that nothing picks. */
export const OBJECT_OPERATIONS: Operation[] = [
  { request: 'POST bucket', pickedBy: 'delete', run: deleteObjects },
  { request: 'GET bucket', pickedBy: 'versioning', run: getBucketVersioning },
  { request: 'PUT bucket', pickedBy: 'versioning', run: putBucketVersioning },
  { request: 'GET bucket', pickedBy: 'lifecycle', run: getBucketLifecycle },
  {
    request: 'PUT bucket',
    pickedBy: 'lifecycle',
    headers: 'transition-default-minimum-object-size',
    run: putBucketLifecycle,
  },
  { request: 'DELETE bucket', pickedBy: 'lifecycle', run: deleteBucketLifecycle },
  {
    request: 'GET bucket',
    pickedBy: 'versions',
    params: `${LISTING} max-keys key-marker version-id-marker`,
    run: listObjectVersions,
  },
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
  { request: 'POST object', pickedBy: 'uploads', headers: 'meta-* tagging', run: createMultipartUpload },
  {
    request: 'PUT object',
    pickedBy: 'uploadId',
    params: 'partNumber',
    headers: `${SOURCE} copy-source-range`,
    run: uploadPart,
  },
  {
    request: 'POST object',
    pickedBy: 'uploadId',
    headers: 'mp-object-size',
    conditions: CONDITIONS,
    run: completeMultipartUpload,
  },
  { request: 'DELETE object', pickedBy: 'uploadId', run: abortMultipartUpload },
  { request: 'GET object', pickedBy: 'uploadId', params: 'max-parts part-number-marker', run: listParts },
  { request: 'GET object', pickedBy: 'tagging', params: 'versionId', run: getObjectTagging },
  { request: 'PUT object', pickedBy: 'tagging', params: 'versionId', run: putObjectTagging },
  { request: 'DELETE object', pickedBy: 'tagging', params: 'versionId', run: deleteObjectTagging },
  {
    request: 'GET object',
    pickedBy: 'attributes',
    params: 'versionId',
    headers: 'object-attributes max-parts part-number-marker',
    run: getObjectAttributes,
  },
  { request: 'GET object', params: READING, run: getObject },
  { request: 'HEAD object', params: READING, run: getObject },
  {
    request: 'PUT object',
    pickedByHeader: COPY_SOURCE,
    headers: `${SOURCE} meta-* metadata-directive tagging tagging-directive`,
    conditions: CONDITIONS,
    run: copyObject,
  },
  { request: 'PUT object', headers: 'meta-* tagging', conditions: CONDITIONS, run: putObject },
  { request: 'DELETE object', params: 'versionId', conditions: 'if-match', run: deleteObject },
]
