// What a request with no key can make the S3 port do.
import { expect, onTestFinished, test, vi } from 'vitest'
import { Gateways } from '../../src/gateways/gateways.ts'
import { send } from '../gateways/support/clients.js'
import { folder, node } from '../support/nodes.js'

test('a preflight has the node open neither a token, nor a name that no volume could have', async () => {
  const member = await node({ dataDir: folder(), found: true })
  const token = await (await member.volumes.create('work')).share({ write: true })
  const gateways = new Gateways(folder(), { node: () => member, isPublic: false })
  onTestFinished(() => gateways.close())
  await gateways.listen('s3', { host: '127.0.0.1', port: 0 })
  const open = vi.spyOn(member.volumes, 'open')
  const headers = { origin: 'https://app.example.org', 'access-control-request-method': 'GET' }
  for (const bucket of [token, `"${token.toUpperCase().replace('G', 'G\n ')}"`, 'x'.repeat(60_000), 'work']) {
    const answer = await send(gateways.urls.s3, `/${encodeURIComponent(bucket)}`, { method: 'OPTIONS', headers })
    expect(answer.status).toBe(403)
  }
  expect(open.mock.calls.map(([name]) => name.slice(0, 20))).toEqual(['work'])
})
