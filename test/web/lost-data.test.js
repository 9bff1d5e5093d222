import { randomBytes } from 'node:crypto'
import { once } from 'node:events'
import { createServer } from 'node:http'
import { expect, onTestFinished, test, vi } from 'vitest'
import { BLOCK } from '../../src/blocks/kind.ts'
import { keyOf } from '../../src/dhash/entry.ts'
import { Gateways } from '../../src/gateways/gateways.ts'
import { ipfsGateway } from '../../src/gateways/ipfs/gateway.ts'
import { MOUNT_HEADER } from '../../src/gateways/mount/protocol.ts'
import { sdkFor, send } from '../gateways/support/clients.js'
import { folder, node, sessionOf } from '../support/nodes.js'

test('data that the ring has lost is an error of the node, and never said to be absent', async () => {
  const dataDir = folder()
  let member = await node({ dataDir, found: true })
  const gateways = new Gateways(folder(), { node: () => member, isPublic: false })
  onTestFinished(() => gateways.close())
  for (const name of ['s3', 'webdav', 'sites']) await gateways.listen(name, { host: '127.0.0.1', port: 0 })
  const credentials = await gateways.credentials.get()
  const s3 = sdkFor({ endpoint: gateways.urls.s3, ...credentials }, { maxAttempts: 1, forcePathStyle: true })
  async function statuses(Bucket, Key) {
    const auth = `${credentials.accessKeyId}:${credentials.secretAccessKey}`
    const { $metadata } = await s3.getObject({ Bucket, Key }).catch((error) => error)
    const others = ['webdav', 'sites'].map((name) => send(gateways.urls[name], `/${Bucket}/${Key}`, { auth }))
    return [$metadata.httpStatusCode, ...(await Promise.all(others)).map(({ status }) => status)]
  }

  const { dhash, replicator } = sessionOf(member)
  const { holdings } = replicator
  const volumes = await Promise.all(['blocks', 'chunks'].map((name) => member.volumes.create(name, { public: true })))
  const puts = vi.spyOn(dhash, 'put')
  // The rows of the second fill several chunks, so opening it needs one.
  await volumes[0].writeFile('f', randomBytes(10_000))
  await Promise.all(Array.from({ length: 100 }, (_, index) => volumes[1].writeFile(`${index}`, randomBytes(2000))))
  expect(await statuses('blocks', 'absent')).toEqual([404, 404, 404])
  expect(await statuses('absent', 'f')).toEqual([404, 404, 404])

  for (const [key] of puts.mock.calls.filter(([key]) => key === keyOf(key.slice(0, 64), BLOCK)))
    await holdings.drop({ key, ...(await holdings.head(key)) }, () => true)
  expect(await statuses('blocks', 'f')).toEqual([500, 500, 500])
  // A restart empties the cache of chunks.
  await member.stop()
  member = await node({ dataDir })
  expect(await statuses('chunks', '0')).toEqual([500, 500, 500])

  const asked = encodeURIComponent(
    JSON.stringify({ volume: 'chunks', volumeId: volumes[1].id, call: 'stat', args: { path: '0' } }),
  )
  const headers = { authorization: `Bearer ${credentials.secretAccessKey}`, [MOUNT_HEADER]: asked }
  const toMount = await send(gateways.urls.webdav, '/', { method: 'POST', headers })
  expect(JSON.parse(toMount.text)).toMatchObject({ code: 'EIO' })
})

test('an IPFS folder whose index.html is lost is an error, and no listing', async () => {
  const member = await node({ dataDir: folder(), found: true })
  const server = createServer(ipfsGateway(() => member))
  await once(server.listen(0, '127.0.0.1'), 'listening')
  onTestFinished(() => void server.close())
  const get = (path) => send(`http://127.0.0.1:${server.address().port}`, path)

  const { dhash, replicator } = sessionOf(member)
  const { holdings } = replicator
  const content = randomBytes(10_000)
  const puts = vi.spyOn(dhash, 'put')
  await member.files.add(content)
  const keys = puts.mock.calls.map(([key]) => key).filter((key) => key === keyOf(key.slice(0, 64), BLOCK))
  const root = await member.files.addTree([
    { type: 'file', path: 'plain/a', content: 'a' },
    { type: 'file', path: 'site/index.html', content },
  ])
  for (const key of keys) await holdings.drop({ key, ...(await holdings.head(key)) }, () => true)
  expect(await get(`/ipfs/${root}/plain/`)).toMatchObject({ status: 200 })
  expect(await get(`/ipfs/${root}/site/`)).toMatchObject({ status: 500 })
})
