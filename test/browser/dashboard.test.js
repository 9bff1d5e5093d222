import { createHash, randomBytes } from 'node:crypto'
import { once } from 'node:events'
import { readFile, stat, writeFile } from 'node:fs/promises'
import { get, request as httpRequest } from 'node:http'
import { pathToFileURL } from 'node:url'
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest'
import { publishAccess } from '../../dist/control/access.js'
import { ControlServer } from '../../dist/control/server.js'
import { newLoginCode } from '../../dist/dashboard/login-codes.js'
import { createTestnet } from '../../dist/service/testnet.js'
import { Workspace } from '../support/processes.js'
import { launch } from './support/chromium.js'

const HOSTILE = '<img src=x onerror=alert(1)>&amp; #?%41\u202egnp.html'
const SHOWN = HOSTILE.replace('\u202e', '\\u202e')

let browser, net, node

beforeAll(async () => {
  ;[browser, net] = await Promise.all([launch(), createTestnet(4, { repairDelayMs: 300_000 })])
  node = net.nodes[0]
})

afterAll(() => Promise.all([browser?.close(), net?.stop()]))

/** A control server for the first node, with any of its calls replaced. */
async function serve(replaced = {}, port = 0) {
  const served = { ...node, ...replaced }
  const server = await ControlServer.listen({ host: '127.0.0.1', port, node: () => served, onLeft() {} })
  onTestFinished(() => server.close())
  return server
}

const linkTo = ({ access }, lifeMs = 60_000) => `${access.url}/ui/#${newLoginCode(access.token, lifeMs)}`
const textOf = (page, selector) => expect.poll(() => page.textContent(selector))
const namesOn = (page) => expect.poll(() => page.locator('#rows th').allTextContents())
const press = (page, name) => page.getByRole('button', { name, exact: true }).press('Enter')

/** A tab in a new profile. An uncaught error, an alert, a breach of the policy or a request elsewhere fails the test. */
async function newTab({ access }, options) {
  const context = await browser.newContext(options)
  const trouble = []
  context.on('weberror', (error) => trouble.push(error.error()))
  context.on('dialog', (dialog) => void (trouble.push(dialog.message()), dialog.dismiss()))
  context.on('console', (message) => /Content.Security.Policy/i.test(message.text()) && trouble.push(message.text()))
  context.on('request', (request) => {
    if (!request.url().startsWith(`${access.url}/ui/`) || request.url().includes(access.token))
      trouble.push(request.url())
  })
  onTestFinished(async () => {
    trouble.push(...(await context.cookies()))
    await context.close()
    expect(trouble).toEqual([])
  })
  return context.newPage()
}

async function visit(server, options) {
  const page = await newTab(server, options)
  await page.goto(linkTo(server))
  await textOf(page, '#link').toBe('Live')
  return page
}

async function download(page, name) {
  const [saved] = await Promise.all([page.waitForEvent('download'), press(page, `Download ${name}`)])
  return readFile(await saved.path())
}

const upload = (page, name, buffer) => page.setInputFiles('#chooser', { name, mimeType: 'text/html', buffer })

test('the link that "ui" prints lets one tab in, for longer than a reload, and no other code does', async () => {
  const server = await serve()
  const workspace = new Workspace()
  onTestFinished(() => workspace.close())
  await publishAccess(workspace.root, server.access)
  const { url } = await workspace.folder(workspace.root).json('ui')
  expect(url).not.toContain(server.access.token)

  const page = await newTab(server)
  for (const wrong of [linkTo({ access: { ...server.access, token: 'another' } }), linkTo(server, -1)]) {
    await Promise.all([page.waitForEvent('load'), page.goto(wrong)])
    await textOf(page, '#locked-reason').toContain('has been used, has expired, or is not for this node')
    expect(await page.isVisible('#board')).toBe(false)
  }
  await page.goto(url)
  await textOf(page, '#link').toBe('Live')
  expect(page.url()).toBe(`${server.access.url}/ui/`)
  await page.reload()
  await textOf(page, '#health').toBe('All data has its 3 copies.')

  const second = await page.context().newPage()
  await second.goto(url)
  await textOf(second, '#link').toBe('Signed out')
})

test.runIf(process.platform === 'linux')(
  'the browser that "ui" starts is let in with no login code on its command line, which other users can read',
  async () => {
    const server = await serve()
    const workspace = new Workspace()
    onTestFinished(() => workspace.close())
    await publishAccess(workspace.root, server.access)
    const BROWSER = workspace.path('browser')
    await writeFile(BROWSER, '#!/bin/sh\necho "$@" > "$0.arguments"\n', { mode: 0o700 })
    // Where there is one, xdg-open would try it first.
    await writeFile(`${workspace.root}/run-mailcap`, '#!/bin/sh\nexit 1\n', { mode: 0o700 })
    const env = { PATH: `${workspace.root}:${process.env.PATH}`, BROWSER }
    await workspace.folder(workspace.root, { env }).text('ui')
    const given = () => readFile(`${BROWSER}.arguments`, 'utf8')
    await expect.poll(given).toMatch(/\n$/)
    const path = (await given()).trim()
    expect(path).toBe(`${workspace.root}/dashboard.html`)
    expect((await stat(path)).mode & 0o777).toBe(0o600)

    const page = await browser.newPage()
    onTestFinished(() => page.close())
    await page.goto(pathToFileURL(path).href, { waitUntil: 'commit' })
    await textOf(page, '#link').toBe('Live')
  },
)

test('a call needs a session and its own host and origin, and stored content is only ever an attachment', async () => {
  const server = await serve()
  const { url, token } = server.access
  const bearer = (secret) => ({ authorization: `Bearer ${secret}` })
  const post = async (path, secret) =>
    (await fetch(`${url}/ui/api/${path}`, { method: 'POST', headers: bearer(secret) })).json()
  const statusOf = async (path, headers) =>
    (await once(get(url, { path, headers, agent: false }), 'response'))[0].resume().statusCode
  const { session } = await post('session', newLoginCode(token, 60_000))

  for (const [path, headers, status] of [
    ['/ui/api/overview', bearer(session), 200],
    ['/ui/api/overview', {}, 401],
    ['/ui/api/overview', bearer(newLoginCode(token, 60_000)), 401],
    ['/ui/api/overview', { ...bearer(session), origin: 'http://127.0.0.1:1' }, 403],
    ['/ui/api/overview', { ...bearer(session), origin: 'null' }, 403],
    ['/ui/api/overview', { ...bearer(session), host: 'rebound.test' }, 403],
    ['/ui/api/list?after=-1', bearer(session), 400],
    ['/ui/api/list?volume=absent', bearer(session), 404],
    ['/ui/page/../login-codes.js', {}, 404],
    ['/api/v1/status', bearer(session), 403],
  ])
    expect([path, headers, await statusOf(path, headers)]).toEqual([path, headers, status])

  const cid = await node.files.add('<script>alert(1)</script>', { name: 'page.html' })
  const { link } = await post(`download?cid=${cid}&name=page.html`, session)
  expect(Object.fromEntries((await fetch(url + link)).headers)).toMatchObject({
    'content-type': 'application/octet-stream',
    'content-disposition': expect.stringMatching(/^attachment; filename="page.html"/),
    'content-security-policy': expect.stringMatching(/^sandbox/),
  })
  expect(await statusOf(link)).toBe(404)
  expect((await fetch(`${url}/ui/`)).headers.get('content-security-policy')).toContain(`script-src ${url}/ui/;`)
  await node.files.remove(cid)
})

test('a file with a hostile name is uploaded, traced to its holders and downloaded, and is never replaced unasked', async () => {
  const volume = await node.volumes.create('<b>papers')
  await volume.writeFile(`drafts/${HOSTILE}`, 'the first', { recursive: true })
  const files = Array.from({ length: 101 }, (_, index) => ({ type: 'file', path: `${1000 + index}`, content: 'x' }))
  await node.files.addTree(files, { name: 'many' })
  const page = await visit(await serve())
  await namesOn(page).toEqual(['many'])

  const bytes = randomBytes(2_500_000)
  await upload(page, HOSTILE, bytes)
  await namesOn(page).toEqual([SHOWN, 'many'])
  await textOf(page, '#by-space').toContain('(shared)2.4 MiB')
  expect((await download(page, SHOWN)).equals(bytes)).toBe(true)

  await press(page, `Trace ${SHOWN}`)
  const { cid } = (await node.pins.list()).find(({ name }) => name === HOSTILE)
  const tags = (await node.trace({ cid })).holders.map((peerId) => peerId.slice(-4))
  await textOf(page, '#trace').toContain(`belongs on ${tags.map((tag) => `12D3…${tag}`).join(', ')}.`)
  expect(new Set(await page.locator('#ring .host.lit text').allTextContents())).toEqual(new Set(tags))
  for (const [typed, answer] of [
    ['greeting', 'This key is'],
    [cid.slice(0, -3), 'is not a CID'],
  ]) {
    await page.fill('#target', typed)
    await page.keyboard.press('Enter')
    await textOf(page, '#trace').toContain(answer)
  }

  await press(page, 'many')
  await namesOn(page).toHaveLength(100)
  await page.press('#later', 'Enter')
  await namesOn(page).toEqual(['1100'])

  await press(page, '<b>papers')
  await press(page, 'drafts')
  await namesOn(page).toEqual([SHOWN])
  for (const [answer, outcome, content] of [
    ['Skip', 'Skipped', 'the first'],
    ['Replace', 'Stored', 'the second'],
  ]) {
    await upload(page, HOSTILE, Buffer.from('the second'))
    await press(page, answer)
    await textOf(page, '#uploads').toContain(outcome)
    expect(await volume.readFile(`drafts/${HOSTILE}`, 'utf8')).toBe(content)
  }
  expect(String(await download(page, SHOWN))).toBe('the second')

  // As if the name had been taken after the page asked.
  await page.route('**/taken?*', (route) => route.fulfill({ json: { taken: false } }))
  await upload(page, HOSTILE, Buffer.from('the third'))
  await press(page, 'Skip')
  expect(await volume.readFile(`drafts/${HOSTILE}`, 'utf8')).toBe('the second')
})

test('an upload that is cut off is not listed, and leaves the file that it was to replace', async () => {
  const volume = await node.volumes.create('cut')
  await volume.writeFile('half', 'the first')
  let writing
  const { access } = await serve({
    files: { add: (...given) => (writing = node.files.add(...given)) },
    volumes: { open: async () => ({ name: 'cut', writeFile: (...given) => (writing = volume.writeFile(...given)) }) },
  })
  const call = async (method, path, secret) =>
    (await fetch(`${access.url}/ui/api/${path}`, { method, headers: { authorization: `Bearer ${secret}` } })).json()
  const { session } = await call('POST', 'session', newLoginCode(access.token, 60_000))

  for (const query of ['name=half', 'name=half&volume=cut&replace=true']) {
    writing = undefined
    const headers = { authorization: `Bearer ${session}`, 'content-length': 4_000_000 }
    const request = httpRequest(`${access.url}/ui/api/file?${query}`, { method: 'PUT', headers }).on('error', () => {})
    await new Promise((resolve) => request.write(randomBytes(2_000_000), resolve))
    await expect.poll(() => writing !== undefined).toBe(true)
    request.destroy()
    await expect(writing).rejects.toThrow()
  }
  expect((await call('GET', 'list', session)).rows.map(({ name }) => name)).not.toContain('half')
  expect(await volume.readFile('half', 'utf8')).toBe('the first')
})

test('a ring of 300 hosts fits a narrow screen, is surveyed once for all tabs, and not from a hidden one', async () => {
  const { members, health } = await node.survey()
  const hosts = Array.from({ length: 300 }, (_, index) => {
    const digest = createHash('sha512').update(`${index}`).digest()
    const positions = Array.from({ length: 16 }, (_, place) => digest.readUInt32BE(4 * place) / 2 ** 32)
    return { ...members[0], self: false, peerId: digest.toString('hex', 0, 26), positions }
  })
  Object.assign(hosts[200], { state: 'silent', report: undefined })
  let surveys = 0
  const server = await serve({ survey: async () => (surveys++, { members: hosts, health }) })
  const page = await newTab(server, { viewport: { width: 360, height: 700 } })
  await page.clock.install()
  await page.goto(linkTo(server))
  await textOf(page, '#hosts tr').toContain('Silent')
  expect(await page.locator('#ring .arcs').count()).toBe(300)
  expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(360)
  await page.fill('#host-filter', hosts[299].peerId)
  await page.press('#hosts button', 'Enter')
  await textOf(page, '#host-details').toContain(hosts[299].peerId)

  const hide = (hidden) =>
    page.evaluate((value) => {
      Object.defineProperty(document, 'hidden', { value, configurable: true })
      document.dispatchEvent(new Event('visibilitychange'))
    }, hidden)
  await hide(true)
  let calls = 0
  page.on('request', (request) => (calls += Number(request.url().includes('overview'))))
  await page.clock.runFor(600_000)
  expect(calls).toBe(0)
  const [response] = await Promise.all([page.waitForResponse('**/overview?*'), hide(false)])
  expect((await response.json()).nextMs).toBe(15_000)

  const headers = { authorization: await response.request().headerValue('authorization') }
  const before = surveys
  await Promise.all(Array.from({ length: 10 }, async () => (await fetch(response.url(), { headers })).arrayBuffer()))
  expect(surveys - before).toBeLessThanOrEqual(1)
})

test('the room for data counts on no host for more than one copy', async () => {
  const { members, health } = await node.survey()
  const hosts = [100, 10, 10].map((roomMiB, index) => ({
    ...members[0],
    peerId: `host ${index}`,
    report: { ...members[0].report, roomBytes: roomMiB * 2 ** 20 },
  }))
  const server = await serve({ survey: async () => ({ members: hosts, health }) })
  const page = await newTab(server)
  await page.goto(linkTo(server))
  await textOf(page, '#room').toMatch(/^10 MiB/)
})

test('repair is shown as the part that is done of the most that was missing', async () => {
  const { members } = await node.survey()
  const health = { state: 'repairing', summary: 'Repairing.', missingEntries: 2000, surplusEntries: 0, warnings: [] }
  const page = await visit(await serve({ survey: async () => ({ members, health }) }))
  await textOf(page, '#repair').toBe('0%2,000 copies to go')
  health.missingEntries = 500
  await textOf(page, '#repair').toBe('75%500 copies to go')
})

test("the page follows a host's death and the repair, and then says that its own node has gone", async () => {
  const cids = await Promise.all(Array.from({ length: 30 }, (_, index) => node.blocks.put(`block ${index}`)))
  const server = await serve()
  const page = await visit(server)
  expect(await page.locator('#hosts td:nth-child(3)').allTextContents()).toEqual(
    ['This node', 'Directly', 'Directly', 'Directly'].map((path) => expect.stringContaining(path)),
  )

  const { peerId } = await net.nodes[3].status()
  await net.nodes[3].stop()
  await textOf(page, '#health').toContain('1 host does not answer, so some data has only 2 of its 3 copies.')
  await textOf(page, `#hosts [data-key="${peerId}"]`).toContain('Silent')
  expect(await page.getAttribute('#ring .arcs.down', 'data-key')).toBe(peerId)

  await node.forget(peerId)
  await textOf(page, '#health').toBe('All data has its 3 copies.')
  await textOf(page, '#repair').toMatch(/^Up to date[\d.]+ \w+ copied/)
  expect(await page.getAttribute('#ring', 'aria-label')).toBe('The ring: 3 hosts')
  await expect.poll(() => Promise.all(cids.map((cid) => node.blocks.copies(cid)))).toEqual(cids.map(() => 3))

  await server.close()
  await textOf(page, '#health').toContain('The node has stopped')
  await serve({}, server.port)
  await textOf(page, '#locked-reason').toContain('This session has ended')
})
