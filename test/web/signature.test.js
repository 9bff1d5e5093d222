// The worked example of a chunked upload with a signed trailer, from AWS's documentation of Signature Version 4.
import { expect, test } from 'vitest'
import { unchunked } from '../../src/gateways/s3/chunked.ts'
import { authenticate } from '../../src/gateways/s3/signature.ts'
import { Exchange } from '../../src/web/exchange.ts'

const KEYS = { accessKeyId: 'AKIAIOSFODNN7EXAMPLE', secretAccessKey: 'wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY' }
const SIGNED = {
  'content-encoding': 'aws-chunked',
  host: 's3.amazonaws.com',
  'x-amz-content-sha256': 'STREAMING-AWS4-HMAC-SHA256-PAYLOAD-TRAILER',
  'x-amz-date': '20130524T000000Z',
  'x-amz-decoded-content-length': '66560',
  'x-amz-storage-class': 'REDUCED_REDUNDANCY',
  'x-amz-trailer': 'x-amz-checksum-crc32c',
}
const AUTHORIZATION =
  `AWS4-HMAC-SHA256 Credential=${KEYS.accessKeyId}/20130524/us-east-1/s3/aws4_request,` +
  `SignedHeaders=${Object.keys(SIGNED).join(';')},Signature=106e2a8a18243abcf37539882f36619c00e2dfc72633413f02d3b74544bfeb8e`
const BODY = [
  '10000;chunk-signature=b474d8862b1487a5145d686f57f013e54db672cee1c953b3010fb58501ef5aa2',
  'a'.repeat(65_536),
  '400;chunk-signature=1c1344b170168f8e65b41376b44b20fe354e373826ccbbe2c1d40a8cae51e5c7',
  'a'.repeat(1024),
  '0;chunk-signature=2ca2aba2005185cf7159c6277faf83795951dd77a3a99e6e65d5c9f85863f992',
  'x-amz-checksum-crc32c:sOO8/Q==',
  'x-amz-trailer-signature:d81f82fc3505edab99d459891051a732e8730629a2e4a59689829ca17fe2e435',
  '\r\n',
].join('\r\n')

async function decode(body, pieceBytes = 1000) {
  const headers = { ...SIGNED, authorization: AUTHORIZATION }
  const headersDistinct = Object.fromEntries(Object.entries(headers).map(([name, value]) => [name, [value]]))
  const exchange = new Exchange({ method: 'PUT', url: '/examplebucket/chunkObject.txt', headers, headersDistinct })
  async function* pieces() {
    for (let at = 0; at < body.length; at += pieceBytes) yield Buffer.from(body.slice(at, at + pieceBytes))
  }
  const chunks = unchunked(pieces(), authenticate(exchange, KEYS, Date.parse('2013-05-24T00:00:00Z')))
  for (let text = ''; ;) {
    const { done, value } = await chunks.next()
    if (done) return { text, trailers: Object.fromEntries(value) }
    text += Buffer.from(value).toString()
  }
}

test.each([7, 100_000])('signed chunks are decoded when they arrive %i bytes at a time', async (pieceBytes) => {
  expect(await decode(BODY, pieceBytes)).toEqual({
    text: 'a'.repeat(66_560),
    trailers: { 'x-amz-checksum-crc32c': 'sOO8/Q==' },
  })
})

test('a chunk or trailer that is altered, left out or cut off is refused', async () => {
  for (const body of [BODY.replace('aaaa', 'aaba'), BODY.replace('sOO8', 'sOO9'), BODY.replace(/400;.*\r\na+\r\n/, '')])
    await expect(decode(body)).rejects.toMatchObject({ code: 'SignatureDoesNotMatch' })
  for (const length of [50, 5000, BODY.lastIndexOf('0;')])
    await expect(decode(BODY.slice(0, length))).rejects.toMatchObject({ code: 'IncompleteBody' })
})
