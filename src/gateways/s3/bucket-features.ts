// S3 has many features that a volume has not. Tools ask about them on their way, and get what S3 says of a bucket that
// does not use them. A call that would turn one on has no row, so it is refused.

import type { Volume } from '../../index.ts'
import { fields, tag, type Child } from '../markup.ts'
import { textIn } from '../xml.ts'
import { checkObject } from './acl.ts'
import type { S3Call } from './call.ts'
import { S3Error } from './errors.ts'
import type { Operation } from './operation.ts'
import { xmlOf } from './payload.ts'

const BLOCK = 'PublicAccessBlockConfiguration'
const BLOCKS = ['BlockPublicAcls', 'IgnorePublicAcls', 'BlockPublicPolicy', 'RestrictPublicBuckets']

export const FEATURE_OPERATIONS: Operation[] = [
  absent('policy', 'NoSuchBucketPolicy', 'policy'),
  absent(
    'encryption',
    'ServerSideEncryptionConfigurationNotFoundError',
    "configuration of S3's server-side encryption",
  ),
  absent('object-lock', 'ObjectLockConfigurationNotFoundError', 'object lock'),
  absent('replication', 'ReplicationConfigurationNotFoundError', 'rules for replication to other buckets'),
  absent('website', 'NoSuchWebsiteConfiguration', 'website configuration'),
  ...['encryption', 'replication'].map((feature) => removal(feature, { ifPublic: 'done' })),
  ...['policy', 'website'].map((feature) => removal(feature, { ifPublic: 'refused' })),

  fixed('accelerate', 'AccelerateConfiguration'),
  fixed('logging', 'BucketLoggingStatus'),
  fixed('notification', 'NotificationConfiguration'),
  fixed('requestPayment', 'RequestPaymentConfiguration', () => tag('Payer', 'BucketOwner')),
  fixed('policyStatus', 'PolicyStatus', (volume) => tag('IsPublic', volume.public)),
  fixed('ownershipControls', 'OwnershipControls', (volume) =>
    tag('Rule', tag('ObjectOwnership', volume.public ? 'BucketOwnerPreferred' : 'BucketOwnerEnforced')),
  ),
  // No ACL or policy can open a private volume, which is what these four promise.
  fixed('publicAccessBlock', BLOCK, (volume) => BLOCKS.map((name) => tag(name, !volume.public))),
  { request: 'PUT bucket', pickedBy: 'publicAccessBlock', run: putPublicAccessBlock },

  emptyList('analytics', 'ListBucketAnalyticsConfigurationResult'),
  emptyList('intelligent-tiering', 'ListBucketIntelligentTieringConfigurationsOutput'),
  emptyList('inventory', 'ListInventoryConfigurationsResult'),
  emptyList('metrics', 'ListMetricsConfigurationsResult'),

  { request: 'GET object', pickedBy: 'retention', params: 'versionId', run: getObjectLock },
  { request: 'GET object', pickedBy: 'legal-hold', params: 'versionId', run: getObjectLock },
]

function absent(pickedBy: string, code: S3Error['code'], what: string): Operation {
  async function run(call: S3Call): Promise<void> {
    await call.volume()
    throw new S3Error(code, `The bucket has no ${what}.`, undefined, { BucketName: call.bucket })
  }
  return { request: 'GET bucket', pickedBy, run }
}

/** Whoever deletes a public bucket's policy or website means to close it, and must not be told that this has worked. */
function removal(pickedBy: string, { ifPublic }: { ifPublic: 'done' | 'refused' }): Operation {
  async function run(call: S3Call): Promise<void> {
    if ((await call.writableVolume()).public && ifPublic === 'refused') throw cannotChangeAccess()
    call.exchange.reply(204)
  }
  return { request: 'DELETE bucket', pickedBy, run }
}

function fixed(pickedBy: string, root: string, content: (volume: Volume) => Child = () => undefined): Operation {
  return { request: 'GET bucket', pickedBy, run: async (call) => call.answer(root, content(await call.volume())) }
}

function emptyList(pickedBy: string, root: string): Operation {
  async function run(call: S3Call): Promise<void> {
    await call.volume()
    if (call.params.has('id')) throw new S3Error('NoSuchConfiguration', `The bucket has no ${pickedBy} configurations.`)
    call.answer(root, fields({ IsTruncated: false }))
  }
  return { request: 'GET bucket', pickedBy, params: 'id continuation-token', run }
}

async function putPublicAccessBlock(call: S3Call): Promise<void> {
  const volume = await call.writableVolume()
  const asked = await xmlOf(call, BLOCK)
  if (BLOCKS.some((name) => (textIn(asked, name)?.trim().toLowerCase() === 'true') === volume.public))
    throw cannotChangeAccess()
  call.exchange.reply(200)
}

async function getObjectLock(call: S3Call): Promise<void> {
  const volume = await call.volume()
  if (!call.params.has('versionId')) await checkObject(call, volume)
  // Clients match these words.
  throw new S3Error('InvalidRequest', 'Bucket is missing Object Lock Configuration')
}

function cannotChangeAccess(): S3Error {
  return new S3Error('NotImplemented', 'A volume is public or private from when it is created, and that cannot change.')
}
