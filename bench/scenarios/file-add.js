// A client adds one large file to three holders, beside the cost of only sending them its bytes.
import { startRing } from '../harness/cli.js'
import { checkHash, contentOf, hashOf, MiB } from '../harness/content.js'
import { inTurns } from '../harness/load.js'
import { startSystem } from '../harness/remote.js'
import { connected } from '../harness/sources.js'

const COPIES = 3

export async function fileAdd({ workspace, repeats, small }) {
  const sizeMiB = small ? 32 : 256
  const fileOf = (round) => ({ seed: `added ${round}`, sizeBytes: sizeMiB * MiB })

  const { nodes } = await startRing(workspace, COPIES)
  const client = await connected(workspace, 'ringstore-client', await nodes[0].ask(['invite', '--role', 'writer']))
  async function add(round) {
    const { cid, copies, seconds } = await client.call('timeAdd', fileOf(round))
    if (copies !== COPIES) throw new Error(`The add made ${copies} copies, and should have made ${COPIES}.`)
    checkHash('The ring', (await client.call('read', cid)).hash, await hashOf(contentOf(fileOf(round))))
    return sizeMiB / seconds
  }

  const sender = await startSystem(workspace, 'bare-stream')
  const receivers = await Promise.all(nodes.map(() => startSystem(workspace, 'bare-stream')))
  for (const receiver of receivers) await sender.call('connect', await receiver.call('address'))
  async function send(round) {
    const seconds = await sender.call('timeSend', fileOf(round))
    const hash = await hashOf(contentOf(fileOf(round)))
    for (const receiver of receivers) checkHash('A bare stream', await receiver.call('hashReceived'), hash)
    return sizeMiB / seconds
  }

  const [ours, samples] = await inTurns(repeats, add, send)
  const peer = { name: 'three bare streams', samples }
  return [{ work: `add a ${sizeMiB} MiB file, three copies`, unit: 'MiB/s', ours, peer, minRatio: 0.5 }]
}
