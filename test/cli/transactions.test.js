import { expect, onTestFinished, test } from 'vitest'
import { countersOn, increment } from '../registers/support.js'
import { node } from '../support/nodes.js'
import { Workspace } from '../support/processes.js'

test('transactions that have lost most of their hosts for good say so, and go on once an admin recovers them', async () => {
  const workspace = new Workspace()
  onTestFinished(() => workspace.close())
  const [admin, ...doomed] = await workspace.startRing(3)
  const client = await node({ invite: await admin.text('invite', '--role', 'writer'), listen: [] })
  const table = await client.tables.open('counter', { codec: 'json', w: 3 })
  expect(await increment(table)).toBe(1)
  expect(await admin.text('transactions')).toBe('Transactions have the hosts that they need.')
  expect(await admin.text('transactions', '--recover')).toBe('There is nothing to recover.')

  const gone = await Promise.all(doomed.map(async (each) => (await each.status()).peerId))
  await Promise.all(doomed.map((each) => each.process.kill()))
  await expect.poll(async () => (await admin.status()).lost).toHaveLength(2)
  await admin.text('forget', '--lost')
  const [counter, unused] = [...(await countersOn([client], 'counter')), ...(await countersOn([client], 'unused'))]
  await expect.poll(() => counter.put('ordinary', true)).toMatchObject({ copies: 1 })
  await expect(increment(counter)).rejects.toMatchObject({
    name: 'UnavailableError',
    message: expect.stringContaining('ringstore transactions --recover'),
  })

  const looked = await admin.run('transactions', '--json')
  expect((await admin.run('doctor')).stdout).toMatch(/Transactions are unavailable for 1 table/)
  expect(looked).toMatchObject({ status: 4, stderr: expect.stringContaining('--recover') })
  const { absent, ...found } = JSON.parse(looked.stdout)
  expect(found).toEqual({ tables: 1, newTables: true, wiped: [], recovered: false })
  expect(new Set(absent.map(({ peerId }) => peerId))).toEqual(new Set(gone))
  const risk = /gone for good.*granted twice/
  const unasked = await admin.run('transactions', '--recover')
  expect(unasked).toMatchObject({ status: 1, stderr: expect.stringMatching(risk) })
  expect(unasked.stderr).toContain('--yes')

  expect(await admin.run('transactions', '--recover', '--yes')).toMatchObject({
    status: 0,
    stdout: expect.stringMatching(/^Recovered the transactions of 1 table/),
    stderr: expect.stringMatching(risk),
  })
  expect([await increment(counter), await increment(unused)]).toEqual([2, 1])
  expect(await admin.json('transactions')).toMatchObject({ tables: 0, newTables: false })
})
