// Reads over a link with a wide area's delay and bandwidth, beside plain HTTP over the same link.
import { startRing } from '../harness/cli.js'
import { KiB, MiB } from '../harness/content.js'
import { inTurns } from '../harness/load.js'
import { freePort } from '../harness/loopback.js'
import { startSystem } from '../harness/remote.js'
import { connected, largeFile, peerSource, ringSource, secondsToRead } from '../harness/sources.js'

const LINK = { megabitsPerSecond: 100, roundTripMs: 100 }
/** Twice the copies kept, so that a reader has to find the holders. */
const MEMBERS = 6

const addressOf = (port) => `/ip4/127.0.0.1/tcp/${port}`

export async function slowLink({ workspace, repeats, small }) {
  const sizeMiB = small ? 16 : 64
  const content = await largeFile(sizeMiB * MiB)
  const blocks = { seed: 'far', count: small ? 10 : 21, blockBytes: KiB }

  const link = await startSystem(workspace, 'link-proxy')
  const entrances = []
  const ring = await startRing(workspace, MEMBERS, async () => {
    const port = await freePort()
    entrances.push(addressOf(await link.call('forwardTo', port)))
    return ['--listen', addressOf(port), '--announce', entrances.at(-1)]
  })
  const ringstore = await ringSource(workspace, ring, content)
  const writer = await connected(workspace, ringstore.reader, ringstore.contact)
  await writer.call('putBlocks', blocks)
  await writer.stop()
  const http = await peerSource(workspace, 'plain-http', content)
  http.contact = await link.call('forwardTo', http.contact)
  await link.call('shape', LINK)

  async function readOverLink(source, timeGets) {
    const before = await link.call('downloadedBytes')
    let getMs
    const seconds = await secondsToRead(workspace, source, content, async (reader) => (getMs = await timeGets(reader)))
    if ((await link.call('downloadedBytes')) - before < content.items.reduce((sum, file) => sum + file.sizeBytes, 0))
      throw new Error(`Some of what ${source.reader} read did not cross the link.`)
    return { rate: sizeMiB / seconds, getMs }
  }

  async function timeOurGets(reader) {
    const getMs = await reader.call('timeGets', blocks)
    const bypass = (await reader.call('dialled')).find((address) => !entrances.includes(address))
    if (bypass !== undefined) throw new Error(`The reader went round the link, to ${bypass}.`)
    return getMs
  }

  const [ours, theirs] = await inTurns(
    repeats,
    () => readOverLink(ringstore, timeOurGets),
    () => readOverLink(http, (reader) => reader.call('timeRoundTrips', 5)),
  )
  const rowOf = (work, unit, name, figureOf) => ({
    work: `${work}, ${LINK.megabitsPerSecond} Mbit/s and a ${LINK.roundTripMs} ms round trip`,
    unit,
    ours: ours.map(figureOf),
    peer: { name, samples: theirs.map(figureOf) },
  })
  return [
    { ...rowOf(`read ${sizeMiB} MiB`, 'MiB/s', 'one HTTP download', ({ rate }) => rate), minRatio: 0.9 },
    { ...rowOf('p50 of a 1 KiB get', 'ms', 'the round trip', ({ getMs }) => getMs.p50), maxRatio: 1.2 },
  ]
}
