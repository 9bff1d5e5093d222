import { setTimeout as sleep } from 'node:timers/promises'
import { afterAll, beforeAll, expect, test, vi } from 'vitest'
import { OutcomeUnknownError, UnavailableError } from '../../src/index.ts'
import { TURN } from '../../src/registers/methods.ts'
import { Publisher } from '../../src/registers/publisher.ts'
import { SwapInDoubtError, Turn } from '../../src/registers/turn.ts'
import { createTestnet } from '../../src/service/testnet.ts'
import { folder, node, sessionOf, withSecret } from '../support/nodes.js'
import { countersOn, increment } from './support.js'

const swap = Reflect.get(Turn.prototype, 'swap')
let ring, clients

beforeAll(async () => {
  ring = await createTestnet(3)
  clients = await Promise.all([ring.client(), ring.client()])
})
afterAll(() => ring.stop())

test('increments from several nodes at once are all counted, and each gets a number of its own', async () => {
  const tables = await countersOn([...ring.nodes, ...clients], 'counter')
  const counts = tables
    .flatMap((table) => [table, table])
    .map(async (table) => {
      const numbers = []
      while (numbers.length < 6) numbers.push(await increment(table))
      return numbers
    })
  const numbers = (await Promise.all(counts)).flat().sort((a, b) => a - b)
  expect(numbers).toEqual(Array.from({ length: 60 }, (_, index) => index + 1))
  expect(await tables[0].getAll('count')).toEqual([60])
})

test('a transaction sees ordinary writes, its own writes, and large values of those before it', async () => {
  const [mine, theirs] = await countersOn(clients, 'reads')
  await theirs.batch(['a', 'b', 'c'].map((key) => ({ type: 'put', key, value: key })))
  const large = 'x'.repeat(20_000)
  const [, rows] = await Promise.all([
    mine.transaction((tx) => tx.put('large', large)),
    mine.transaction(async (tx) => {
      tx.delete('a')
      tx.put('b', 1)
      expect(await tx.get('a')).toBeUndefined()
      tx.put('b', 2)
      expect(await tx.count()).toBe(3)
      return Array.fromAsync(tx.range({ reverse: true }), ({ key, value }) => [key, value])
    }),
  ])
  expect(rows).toEqual([
    ['large', large],
    ['c', 'c'],
    ['b', 2],
  ])
  expect(await theirs.getAll('b')).toEqual([2])
})

test('a function that throws writes nothing, and does not harm those that share its commit', async () => {
  const [table] = await countersOn(clients, 'throws')
  let kept
  const failing = table.transaction((tx) => {
    ;(kept = tx).put('count', 100)
    throw new RangeError('No funds.')
  })
  const outcomes = await Promise.allSettled([increment(table), failing, increment(table)])
  expect(outcomes.map(({ value, reason }) => value ?? reason.name)).toEqual([1, 'RangeError', 2])
  expect(() => kept.put('count', 5)).toThrow(/has ended/)
  await expect(table.transaction('count')).rejects.toThrow(/needs a function/)
})

test('ordinary writes go on while a transaction runs, and an abort ends it with no effect', async () => {
  const [table, other] = await countersOn(clients, 'aborted')
  const aborting = new AbortController()
  const hanging = table.transaction(
    async (tx) => {
      tx.put('count', 100)
      await table.put('ordinary', true)
      aborting.abort(new RangeError('Enough.'))
      await new Promise(() => {})
    },
    { signal: aborting.signal },
  )
  await expect(hanging).rejects.toThrow(RangeError)
  expect([await increment(other), await other.get('ordinary')]).toEqual([1, true])
})

test.for([true, false])('a retry after an unknown outcome applies it once (committed: %s)', async (committed) => {
  const [table, other] = await countersOn(clients, `unknown ${committed}`)
  await increment(table)
  const aborting = new AbortController()
  const spy = vi.spyOn(Turn.prototype, 'swap').mockImplementationOnce(async function (...given) {
    if (committed) await swap.apply(this, given)
    aborting.abort()
    throw new SwapInDoubtError('The reply was lost.')
  })
  const error = await increment(table, { signal: aborting.signal }).catch((thrown) => thrown)
  spy.mockRestore()
  expect(error).toBeInstanceOf(OutcomeUnknownError)

  const theirs = await increment(other)
  const results = [...(await Promise.all([error.retry(), error.retry()])), await error.retry()]
  expect([theirs, ...results]).toEqual(committed ? [3, 2, 2, 2] : [2, 3, 3, 3])
  expect(await other.get('count')).toBe(3)
})

test('a swap that arrives after its caller was told "taken" is refused', async () => {
  const [table, other] = await countersOn(clients, 'late')
  let sendLate
  const spy = vi.spyOn(Turn.prototype, 'swap').mockImplementationOnce(async function (...given) {
    sendLate = () => swap.apply(this, given)
    await other.put('name', 'theirs')
    throw new SwapInDoubtError('No reply came.')
  })
  const claimed = await table.transaction(async (tx) => (await tx.get('name')) ?? tx.put('name', 'mine'))
  spy.mockRestore()
  await expect(sendLate()).rejects.toThrow(/came first/)
  expect([claimed, await other.getAll('name')]).toEqual(['theirs', ['theirs']])
})

test("a guest runs transactions in a private space by its write token, and a read token's holder cannot", async () => {
  const space = await (await withSecret(clients[0])).spaces.create('private')
  const guest = await node({ invite: await ring.nodes[0].invite({ role: 'guest', quotaBytes: 1e6 }), listen: [] })
  const [own, written, read] = await countersOn(
    [
      space,
      await guest.spaces.open(await space.share({ write: true })),
      await clients[1].spaces.open(await space.share()),
    ],
    'counter',
  )
  expect([await increment(own), await increment(written), await read.get('count')]).toEqual([1, 2, 2])
  await expect(increment(read)).rejects.toMatchObject({ name: 'NotAuthorizedError' })
})

test('of the nodes that create one file with the flag "wx", exactly one succeeds', async () => {
  const own = await (await withSecret(ring.nodes[0])).volumes.create('locks')
  const token = await own.share({ write: true })
  const volumes = [own, ...(await Promise.all(clients.map((client) => client.volumes.open(token))))]
  for (let round = 0; round < 10; round++) {
    const content = (index) => `${index}`.repeat(round % 2 === 0 ? 1 : 9000)
    const writes = volumes.map((volume, index) => volume.writeFile(`lock-${round}`, content(index), { flag: 'wx' }))
    const codes = (await Promise.allSettled(writes)).map(({ reason }) => reason?.code ?? 'made')
    expect(codes.toSorted((a, b) => a.localeCompare(b))).toEqual(['EEXIST', 'EEXIST', 'made'])
    expect(await own.readFile(`lock-${round}`, { encoding: 'utf8' })).toBe(content(codes.indexOf('made')))
  }
  expect(await own.readdir()).toHaveLength(10)
  await ring.nodes[0].volumes.remove('locks')
})

test('a prune frees nothing that a transaction needs which was agreed on and never published', async () => {
  const [owner] = ring.nodes
  const volume = await (await withSecret(owner)).volumes.create('pruned')
  await volume.writeFile('first', '', { flag: 'wx' })
  const aborting = new AbortController()
  const spy = vi.spyOn(Publisher.prototype, 'publish').mockImplementationOnce(async () => {
    aborting.abort()
    throw new Error('The coordinator has died.')
  })
  const content = 'x'.repeat(20_000)
  const writing = volume.writeFile('late', content, { flag: 'wx', signal: aborting.signal })
  await expect(writing).rejects.toThrow(OutcomeUnknownError)
  spy.mockRestore()
  for (const text of ['old', 'new']) await volume.writeFile('other', text)
  expect(await volume.readdir()).toEqual(['first', 'other'])

  await volume.prune()
  for (const member of ring.nodes) await member.gc()
  await volume.writeFile('last', '', { flag: 'wx' })
  expect(await volume.check()).toMatchObject({ files: 4, missing: [] })
  expect(await volume.readFile('late', { encoding: 'utf8' })).toBe(content)
})

test('a table that was opened to write one copy runs transactions with the usual number', async () => {
  const table = await clients[0].tables.open('one copy', { codec: 'json', w: 1 })
  expect([await increment(table), await increment(table)]).toEqual([1, 2])
})

test('a slow node that has turned to another coordinator gets its turn beside a quick one', async () => {
  const [quick, slow] = await countersOn(clients, 'two coordinators')
  await increment(quick)
  const { peers } = sessionOf(clients[1]).dhash.parts
  const call = peers.call.bind(peers)
  peers.call = async (to, method, request) => {
    if (method !== TURN) return call(to, method, request)
    peers.call = call
    throw new UnavailableError('The host has failed once.')
  }
  let [count, racing] = [1, true]
  const race = (async () => {
    for (; racing; count++) await increment(quick)
  })()
  await slow
    .transaction(async (tx) => {
      await sleep(200)
      tx.put('count', (await tx.get('count')) + 1)
    })
    .finally(() => (racing = false))
  await race
  expect(await quick.getAll('count')).toEqual([count + 1])
})

test("a table's first pin ends if the register refuses the attempt that made it", async () => {
  const [table] = await countersOn(clients, 'first pin')
  const spy = vi.spyOn(Turn.prototype, 'swap').mockImplementation(async () => {
    throw new UnavailableError('There is no majority.')
  })
  await expect(increment(table)).rejects.toThrow(/no majority/)
  spy.mockRestore()
  await increment(table)
  const pins = await Array.fromAsync(await clients[0].pins.list())
  expect(pins.filter(({ name, state }) => name === '(the table first pin)' && state === 'kept')).toHaveLength(1)
})

test('a local space refuses a transaction, and says how to run one', async () => {
  const laptop = await node({ invite: await ring.nodes[0].invite({ role: 'writer' }), listen: [], dataDir: folder() })
  const [table] = await countersOn([await laptop.spaces.create('offline', { local: true })], 'counter')
  await expect(increment(table)).rejects.toThrow(/without the option "local"/)
})

test('more tables than one directory lists each get one register', async () => {
  const names = Array.from({ length: 80 }, (_, index) => `table ${index}`)
  const counts = names.map(async (name) =>
    Promise.all((await countersOn(clients, name)).map((table) => increment(table))),
  )
  for (const pair of await Promise.all(counts)) expect(pair.toSorted((a, b) => a - b)).toEqual([1, 2])
})
