// A new process that holds nothing reads one large file from other processes.
import { startRing } from '../harness/cli.js'
import { checkHash, contentOf, hashOf, MiB } from '../harness/content.js'
import { inTurns } from '../harness/load.js'
import { startSystem } from '../harness/remote.js'
import { versioned } from '../harness/report.js'

const HOLDERS = 3

export async function fileRead({ workspace, repeats, small }) {
  const sizeBytes = (small ? 32 : 256) * MiB
  // The first file warms up each new reader's code and connections. Only the second is timed.
  const files = [
    { seed: 'warm-up', sizeBytes: sizeBytes / 8 },
    { seed: 'timed', sizeBytes },
  ]
  const hashes = await Promise.all(files.map((file) => hashOf(contentOf(file))))

  async function addAll(publisher) {
    const cids = []
    for (const file of files) cids.push(await publisher.call('add', file))
    return cids
  }

  async function readAll(system, contact, cids) {
    const reader = await startSystem(workspace, system)
    await reader.call('connect', contact)
    let last
    for (const [index, cid] of cids.entries()) {
      last = await reader.call('read', cid)
      checkHash(system, last.hash, hashes[index])
    }
    await reader.stop()
    return sizeBytes / MiB / last.seconds
  }

  const { nodes } = await startRing(workspace, HOLDERS)
  const invite = await nodes[0].ask(['invite', '--role', 'writer'])
  const publisher = await startSystem(workspace, 'ringstore-client')
  await publisher.call('connect', invite)
  const ourCids = await addAll(publisher)
  await publisher.stop()

  const provider = await startSystem(workspace, 'helia-node')
  const heliaCids = await addAll(provider)
  const address = await provider.call('address')

  const [ours, samples] = await inTurns(
    repeats,
    () => readAll('ringstore-client', invite, ourCids),
    () => readAll('helia-node', address, heliaCids),
  )
  const peer = { name: await versioned('Helia', 'helia'), samples }
  return [{ work: `read a ${sizeBytes / MiB} MiB file`, unit: 'MiB/s', ours, peer, minRatio: 1.5 }]
}
