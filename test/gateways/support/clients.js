// Other people's programs, with nothing of this machine's settings, and told to call no one but the node.
import { execFile } from 'node:child_process'
import { randomBytes } from 'node:crypto'
import { once } from 'node:events'
import { mkdirSync, writeFileSync } from 'node:fs'
import { request } from 'node:http'
import { dirname } from 'node:path'
import { buffer } from 'node:stream/consumers'
import { promisify } from 'node:util'
import { S3 } from '@aws-sdk/client-s3'
import { afterAll, inject } from 'vitest'
import { Workspace } from '../../support/processes.js'

export const MiB = 2 ** 20

/** The shared ring's nodes, and a workspace that lasts as long as the test file. */
export function sharedRing() {
  const workspace = new Workspace()
  afterAll(() => workspace.close())
  return { workspace, nodes: inject('dataDirs').map((dataDir) => workspace.folder(dataDir)) }
}

/** Runs a program that has to succeed, and gives its output. The PATH has only the system's own packages. */
export async function run({ root }, program, args, env = {}) {
  const quiet = { PATH: '/usr/bin:/bin', HOME: root, LANG: 'C.UTF-8', AWS_EC2_METADATA_DISABLED: 'true', AWS_PAGER: '' }
  try {
    return (await promisify(execFile)(program, args, { cwd: root, env: { ...quiet, ...env }, maxBuffer: 64 * MiB }))
      .stdout
  } catch (error) {
    const advice = error.code === 'ENOENT' ? ' .ci/run names the packages to install.' : ''
    throw new Error(`${error.message}${advice}\n${error.stdout.slice(-4000)}`)
  }
}

export function awsEnv({ accessKeyId, secretAccessKey }) {
  return { AWS_ACCESS_KEY_ID: accessKeyId, AWS_SECRET_ACCESS_KEY: secretAccessKey, AWS_DEFAULT_REGION: 'us-east-1' }
}

export function sdkFor({ endpoint, ...credentials }, options) {
  return new S3({ endpoint, credentials, region: 'us-east-1', ...options })
}

/** Sends the path and the headers just as they are, which `fetch` would not. */
export async function send(origin, path, { body, ...options } = {}) {
  const [response] = await once(request(origin, { path, agent: false, ...options }).end(body), 'response')
  const bytes = await buffer(response)
  return { status: response.statusCode, headers: response.headers, bytes, text: bytes.toString() }
}

export function writeTree(root, files) {
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(`${root}/${path}`), { recursive: true })
    writeFileSync(`${root}/${path}`, content)
  }
  return root
}

/** More keys than a page holds, each kind of character that clients escape in their own way, and a file of several parts. */
export function awkwardFiles() {
  const names = [
    'a b',
    'a+b',
    '100%',
    '%2F',
    'a  b ',
    'q?x=1&y#z',
    '日本語/שלום 🙂',
    '<&\'">',
    '~!*()=,;:@$',
    'é/e\u0301',
  ]
  return {
    ...Object.fromEntries(names.map((name) => [name, `named ${name}`])),
    ...Object.fromEntries(Array.from({ length: 1005 }, (_, index) => [`many/ü +%${index}`, `file ${index}`])),
    empty: '',
    'multi part.bin': randomBytes(11 * MiB + 1),
  }
}
