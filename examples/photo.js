// A photo never changes, its likes do, and one query runs over both. Run it with `npm run example`.
import assert from 'node:assert/strict'
import { createTestnet } from 'ringstore/testnet'

const PEOPLE = Array.from({ length: 2000 }, (_, index) => `user ${index}`)
const { nodes, stop } = await createTestnet(3)

// The photo is a file, so its CID names those very bytes for good.
const photo = (await nodes[0].files.add(crypto.getRandomValues(new Uint8Array(60_000)))).toString()
const owner = PEOPLE[0]

// Its likes are a list. Three nodes append to it at once, and none overwrites another.
const lists = await Promise.all(nodes.map(({ tables }) => tables.openList(`likes of ${photo}`, { codec: 'text' })))
const fans = PEOPLE.filter((_, index) => index % 3 === 0)
await Promise.all(fans.map((fan, index) => lists[index % 3].append(fan)))

// Friendships are edges in a graph.
const people = await nodes[1].tables.openGraph('people')
const friends = PEOPLE.filter((_, index) => index > 0 && index % 5 === 0)
await Promise.all(friends.map((friend) => people.add(owner, 'friend', friend)))

// "How many of the owner's friends like it?" A node that wrote neither side scans the likes, many chunks at a time.
const likes = await nodes[2].tables.openList(`likes of ${photo}`, { codec: 'text' })
const edges = (await nodes[2].tables.openGraph('people')).neighbours(owner, 'friend')
const known = new Set((await Array.fromAsync(edges)).map(({ to }) => to))
const count = await likes.scan({ map: (fan) => Number(known.has(fan)), reduce: (sum, one) => sum + one, initial: 0 })

console.log(
  `The photo ${photo} has ${await likes.length()} likes, ${count} of them from the owner's ${known.size} friends.`,
)
assert.equal(count, friends.filter((friend) => fans.includes(friend)).length)
await stop()
