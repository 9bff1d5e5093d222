import { randomBytes } from 'node:crypto'
import { expect, test } from 'vitest'
import { testnet } from '../support/nodes.js'

test("a streamed write whose blocks another node's prune has freed says so, and can be made again", async () => {
  const { nodes } = await testnet(2)
  const volume = await nodes[0].volumes.create('films')
  const other = await nodes[1].volumes.open(volume.share({ write: true }))
  for (const text of ['1', '2']) await volume.writeFile('note', text)
  async function* content() {
    // More than a writer has under way at once, so the first blocks are stored by the end.
    for (let count = 0; count < 12; count++) yield randomBytes(1 << 20)
    await volume.prune()
    await expect
      .poll(async () =>
        (await Promise.all(nodes.map((each) => each.gc()))).some(({ freedBytes }) => freedBytes > 1 << 20),
      )
      .toBe(true)
    yield randomBytes(100)
  }
  await expect(other.writeFile('film', content())).rejects.toMatchObject({
    name: 'UnavailableError',
    message: expect.stringMatching(/pruned.*Write the file again/),
  })
  expect(await other.readdir()).toEqual(['note'])
  await other.writeFile('film', randomBytes(100_000))
  expect(await volume.check()).toMatchObject({ files: 2, missing: [] })
})
