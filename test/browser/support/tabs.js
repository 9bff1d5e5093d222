import { afterAll, beforeAll, expect, onTestFinished } from 'vitest'
import { folder, node } from '../../support/nodes.js'
import { bundle, launch, serve } from './chromium.js'

export const WEB_SOCKET = '/ip4/127.0.0.1/tcp/0/ws'
export const TCP = '/ip4/127.0.0.1/tcp/0'

/** Gives a test file a browser and a site. Each call of the result makes a user: a profile that has saved nothing. */
export function users(script) {
  let browser, site
  beforeAll(async () => void ([browser, site] = await Promise.all([launch(), bundle(script).then(serve)])))
  afterAll(() => Promise.all([browser?.close(), site?.close()]))

  return async function newUser() {
    const context = await browser.newContext()
    const errors = []
    context.on('weberror', (error) => errors.push(error.error()))
    onTestFinished(async () => {
      await context.close()
      expect(errors).toEqual([])
    })
    return {
      context,
      site,
      /** Opens a tab. With options, it starts `node` there. */
      async tab(options) {
        const page = await context.newPage()
        await page.goto(site.url)
        if (options !== undefined) await start(page, options)
        return page
      },
    }
  }
}

export function start(page, options) {
  return page.evaluate(async (given) => {
    globalThis.text = (bytes) => bytes && new TextDecoder().decode(bytes)
    globalThis.node = await createNode(given)
  }, options)
}

/** The name and message of the error that starting a node gives. */
export function refusal(page, options) {
  return page.evaluate((given) => createNode(given).then(() => 'It started.', String), options)
}

/** A settled ring with one member for each list of addresses. */
export async function ringOn(listens, options) {
  const nodes = [await node({ dataDir: folder(), found: true, listen: listens[0], ...options })]
  for (const listen of listens.slice(1))
    nodes.push(await node({ dataDir: folder(), invite: await nodes[0].invite(), listen }))
  await untilSettled(nodes)
  return nodes
}

export async function untilSettled(nodes, members = nodes.length) {
  await expect
    .poll(() => Promise.all(nodes.map((each) => each.status())))
    .toMatchObject(nodes.map(() => ({ members, phase: 'settled' })))
}

/** Sends a command to the browser about the page's site, and keeps it in force until the page closes. */
export async function command(page, method, parameters) {
  const session = await page.context().newCDPSession(page)
  const { targetInfo } = await session.send('Target.getTargetInfo')
  const origin = new URL(page.url()).origin
  const scope = method.startsWith('Browser.') ? { browserContextId: targetInfo.browserContextId } : {}
  await session.send(method, { origin, ...scope, ...parameters })
}

export function grantPersistence(page) {
  return command(page, 'Browser.grantPermissions', { permissions: ['durableStorage'] })
}
