import { expect, test } from 'vitest'
import { command, refusal, ringOn, TCP, users, WEB_SOCKET } from './support/tabs.js'

const newUser = users()

test('an invite with no WebSocket address says what a member needs', async () => {
  const [member] = await ringOn([[TCP]])
  const tab = await (await newUser()).tab()
  expect(await refusal(tab, { invite: await member.invite() })).toMatch(
    /^InvalidInputError.*no transport.*ends in \/ws/,
  )
})

test('options that are for Node say what a page does instead', async () => {
  const [member] = await ringOn([[WEB_SOCKET]])
  const [tab, invite] = [await (await newUser()).tab(), await member.invite()]
  expect(await refusal(tab, { invite, dataDir: './data' })).toContain('A page has no dataDir')
  expect(await refusal(tab, {})).toContain('needs an invite')
})

test('a frame that may not use IndexedDB is told so', async () => {
  const [member] = await ringOn([[WEB_SOCKET]])
  const tab = await (await newUser()).tab()
  await tab.setContent('<iframe sandbox="allow-scripts" src="/frame"></iframe>')
  expect(await refusal(tab.frames()[1], { invite: await member.invite() })).toMatch(
    /may not use IndexedDB.*Allow the site/,
  )
})

test('a site with no room for its keys is told so', async () => {
  const [member] = await ringOn([[WEB_SOCKET]])
  const tab = await (await newUser()).tab()
  await command(tab, 'Storage.overrideQuotaForOrigin', { quotaSize: 1 })
  expect(await refusal(tab, { invite: await member.invite() })).toMatch(/^QuotaExceededError.*Free some disk space/)
})

test('a site that runs out of room later reads on, without its cache', async () => {
  const [member] = await ringOn([[WEB_SOCKET]])
  const cid = await member.files.add(Array.from({ length: 200 }, () => crypto.getRandomValues(new Uint8Array(60_000))))
  const tab = await (await newUser()).tab()
  await command(tab, 'Storage.overrideQuotaForOrigin', { quotaSize: 3_000_000 })
  const size = await tab.evaluate(
    async ([invite, file]) => new Blob(await Array.fromAsync((await createNode({ invite })).files.cat(file))).size,
    [await member.invite(), `${cid}`],
  )
  expect(size).toBe(12_000_000)
})

test('a ring that is down is said not to answer, in words', async () => {
  const [member] = await ringOn([[WEB_SOCKET]])
  const invite = await member.invite()
  await member.stop()
  const tab = await (await newUser()).tab()
  expect(await refusal(tab, { invite, joinTimeoutMs: 3000 })).toMatch(/^UnavailableError.*\(the connection failed\)/)
})

test('a /dnsaddr address makes a page ask no public DNS service', async () => {
  const [member] = await ringOn([[WEB_SOCKET]], { announce: ['/dnsaddr/ring.test'] })
  const user = await newUser()
  const outside = []
  await user.context.route(
    ({ hostname }) => hostname !== 'localhost',
    (route) => outside.push(route.request().url()) && route.abort(),
  )
  const options = { invite: await member.invite(), joinTimeoutMs: 3000 }
  expect(await refusal(await user.tab(), options)).toContain('announce a /dns address')
  expect(outside).toEqual([])
})
