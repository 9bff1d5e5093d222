import { randomBytes } from 'node:crypto'
import { expect, test } from 'vitest'
import { ringOn, TCP, users, WEB_SOCKET } from './support/tabs.js'

const newUser = users()

test("a tab and a Node process read and change each other's files in a volume", async () => {
  const [member] = await ringOn([[TCP, WEB_SOCKET]])
  const volume = await member.volumes.create('notes')
  const large = randomBytes(600_000).toString('hex')
  await volume.writeFile('from node/large', large, { recursive: true })
  const tab = await (await newUser()).tab({ invite: await member.invite({ role: 'writer' }) })
  const seen = await tab.evaluate(
    async (token) => {
      const notes = await node.volumes.open(token)
      await notes.mkdir('from tab')
      await notes.createReadStream('from node/large').pipeTo(notes.createWriteStream('from tab/copy'))
      await notes.writeFile('draft', 'größer')
      await notes.rename('draft', 'from tab/note')
      return [await notes.readdir(), await notes.stat('draft').catch(({ code }) => code)]
    },
    volume.share({ write: true }),
  )
  expect(seen).toEqual([['from node', 'from tab'], 'ENOENT'])
  expect(await volume.readFile('from tab/note', 'utf8')).toBe('größer')
  expect((await volume.readFile('from tab/copy', 'utf8')) === large).toBe(true)
})
