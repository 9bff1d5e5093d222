import { expect, onTestFinished, test } from 'vitest'
import { TOKEN, VOLUME_TOKEN } from '../../src/access/space-token.ts'
import { sdkFor } from '../gateways/support/clients.js'
import { clientOf, folder, node, testnet, withSecret } from '../support/nodes.js'
import { Workspace } from '../support/processes.js'

const namesOf = (listed) => listed.map(({ name }) => name)
/** What someone who changes a token's prefix gets. The keys must keep things apart, and not only the prefix. */
const asSpaceToken = (token) => TOKEN.format(VOLUME_TOKEN.parse(token))

async function deviceOf(owner) {
  return node({ invite: await owner.invite({ role: 'writer' }), listen: [], secret: await owner.spaces.secret() })
}

/** Three hosts of one user. `missedByOne` runs while the third is off, which is then the only one that is on. */
async function afterOutage(before, missedByOne) {
  const dataDir = folder()
  const { nodes } = await testnet(3, { dataDir })
  const secret = await nodes[2].spaces.secret()
  await nodes[0].spaces.recover(secret)
  await before(nodes[2])
  await nodes[2].stop()
  await missedByOne(nodes[0])
  await Promise.all([nodes[0].stop(), nodes[1].stop()])
  const behind = await node({ dataDir: `${dataDir}/2` })
  async function heal() {
    const bootstrap = behind.libp2p.getMultiaddrs().map(String)
    for (const index of [0, 1]) await node({ dataDir: `${dataDir}/${index}`, bootstrap })
  }
  return { behind, heal }
}

test("a volume's token opens nothing of the space of the same name, nor the other way round", async () => {
  const [owner] = (await testnet(1)).nodes
  const other = await clientOf(owner)
  const [space, volume] = [await owner.spaces.create('work'), await owner.volumes.create('work')]
  await space.records.put('key', 'secret')
  await (await space.tables.open('rows')).put('key', 'secret')
  const cid = await space.blocks.put('secret')
  await volume.writeFile('file', 'shared')

  const token = volume.share({ write: true })
  expect(await (await other.volumes.open(token)).readFile('file', 'utf8')).toBe('shared')
  await expect(other.spaces.open(token)).rejects.toThrow('token of a volume')
  const pried = await other.spaces.open(asSpaceToken(token))
  expect(await pried.records.get('key')).toBeUndefined()
  expect(await (await pried.tables.open('rows')).count()).toBe(0)
  await expect(pried.blocks.get(cid)).rejects.toMatchObject({
    name: expect.stringMatching(/NotAuthorized|InvalidInput/),
  })
  await expect(other.volumes.open(space.share({ write: true }))).rejects.toThrow('holds no volume')

  await owner.volumes.remove('work')
  expect(await (await owner.spaces.open('work')).records.get('key')).toBeDefined()
})

test.for([false, true])(
  'no earlier token opens a volume that was removed and made again (public: %s)',
  async (open) => {
    const [owner] = (await testnet(1)).nodes
    const other = await clientOf(owner)
    const earlier = []
    for (let life = 0; life < 3; life++) {
      const volume = await owner.volumes.create('work', { public: open })
      await volume.writeFile(`file ${life}`, 'secret')
      for (const { token, held } of earlier) {
        await expect(other.volumes.open(token)).rejects.toThrow('has been removed')
        await expect(held.readdir()).rejects.toThrow('has been removed')
        await expect(held.writeFile('planted', '')).rejects.toThrow('has been removed')
      }
      expect(await volume.readdir()).toEqual([`file ${life}`])
      const token = volume.share({ write: true })
      earlier.push({ token, held: await other.volumes.open(token) })
      await owner.volumes.remove('work')
    }
  },
)

test("a deleted bucket's token opens nothing of the next bucket of its name", async () => {
  const workspace = new Workspace()
  onTestFinished(() => workspace.close())
  const host = await workspace.startNode()
  const s3 = sdkFor(await host.json('s3', 'credentials'), { maxAttempts: 1 })
  await s3.createBucket({ Bucket: 'photos' })
  const token = await host.text('volume', 'share', 'photos', '--write')
  await s3.deleteBucket({ Bucket: 'photos' })
  await s3.createBucket({ Bucket: 'photos' })
  await s3.putObject({ Bucket: 'photos', Key: 'secret', Body: 'new' })

  const removed = { stdout: '', stderr: expect.stringContaining('has been removed') }
  expect(await host.run('volume', 'ls', token)).toMatchObject(removed)
  expect(await host.run('volume', 'open', token, 'stolen')).toMatchObject(removed)
  expect(await host.text('volume', 'ls', await host.text('volume', 'share', 'photos'))).toContain('secret')
})

test('the recovery secret brings back every volume', async () => {
  const [owner] = (await testnet(1)).nodes
  const [friend, heir] = [await withSecret(await clientOf(owner)), await clientOf(owner)]
  await owner.volumes.create('again')
  await owner.volumes.remove('again')
  await (await owner.volumes.create('again')).writeFile('file', 'second life')
  await owner.volumes.open((await friend.volumes.create('theirs')).share(), { name: 'Lent' })

  await heir.spaces.recover(await owner.spaces.secret())
  expect(await heir.volumes.list()).toMatchObject([
    { name: 'again', own: true },
    { name: 'Lent', own: false, writable: false },
  ])
  expect(await (await heir.volumes.open('AGAIN')).readFile('file', 'utf8')).toBe('second life')
})

test('two devices that create one name at once make one volume, the first time and after a removal', async () => {
  const [owner] = (await testnet(3)).nodes
  const devices = [await deviceOf(owner), await deviceOf(owner)]
  for (const life of ['first', 'second']) {
    await Promise.all(
      devices.map(async ({ volumes }, index) => (await volumes.create('work')).writeFile(`${life} ${index}`, '')),
    )
    expect(await (await owner.volumes.open('work')).readdir()).toEqual([`${life} 0`, `${life} 1`])
    expect(namesOf(await owner.volumes.list())).toEqual(['work'])
    await owner.volumes.remove('work')
  }
})

test("a host that has missed a volume's removal does not pass that volume off as the present one", async () => {
  const { behind } = await afterOutage(
    async ({ volumes }) => (await volumes.create('work', { w: 3 })).writeFile('old', ''),
    async ({ volumes }) => {
      await volumes.remove('work')
      await volumes.create('work')
    },
  )
  for (const call of ['open', 'create', 'remove'])
    await expect(behind.volumes[call]('work')).rejects.toMatchObject({ name: 'UnavailableError' })
  await expect(behind.volumes.create('work', { w: 1 })).rejects.toThrow('sure that it has not been removed')
})

test('a volume that is made on a stale list gets keys of its own, and is kept beside the one that has the name', async () => {
  const ids = []
  const { behind, heal } = await afterOutage(
    () => undefined,
    async ({ volumes }) => {
      ids.push((await volumes.create('work')).id)
      await volumes.remove('work')
      const second = await volumes.create('work')
      await second.writeFile('theirs', '')
      ids.push(second.id)
    },
  )
  const mine = await behind.volumes.create('work', { w: 1 })
  await mine.writeFile('mine', '')
  expect(ids).not.toContain(mine.id)

  await heal()
  const { volumes } = behind
  const conflict = `work (conflict ${mine.id.slice(0, 6)})`
  await expect.poll(async () => namesOf(await volumes.list())).toEqual(['work', conflict])
  expect(await (await volumes.open('work')).readdir()).toEqual(['theirs'])
  // Were it to inherit the name, its tokens would open what the user takes for a new volume.
  await volumes.remove('work')
  expect(await (await volumes.create('work')).readdir()).toEqual([])
  expect(await (await volumes.open(conflict)).readdir()).toEqual(['mine'])
  await volumes.remove(conflict)
  expect(namesOf(await volumes.list())).toEqual(['work'])
})

test('a space that is made on a stale list is kept beside the one that has the name', async () => {
  const { behind, heal } = await afterOutage(
    () => undefined,
    async ({ spaces }) => (await spaces.create('notes')).records.put('theirs', ''),
  )
  const { spaces } = behind
  await expect(spaces.create('notes')).rejects.toMatchObject({ name: 'UnavailableError' })
  const mine = await spaces.create('notes', { w: 1 })
  await mine.records.put('mine', '', { w: 1 })

  await heal()
  const conflict = `notes (conflict ${mine.id.slice(0, 6)})`
  await expect.poll(async () => namesOf(await spaces.list())).toEqual(['notes', conflict])
  expect(await (await spaces.open('notes')).records.get('theirs')).toBeDefined()
  expect(await (await spaces.open(conflict)).records.get('mine')).toBeDefined()
})
