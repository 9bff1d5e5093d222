// A new process that holds nothing reads a folder of many small files from other processes.
import { startRing } from '../harness/cli.js'
import { KiB } from '../harness/content.js'
import { inTurns } from '../harness/load.js'
import { versioned } from '../harness/report.js'
import { peerSource, ringSource, secondsToRead, smallFiles } from '../harness/sources.js'

const HOLDERS = 3

export async function folderRead({ workspace, repeats, small }) {
  const count = small ? 400 : 2000
  const content = await smallFiles(count, 4 * KiB)
  const sources = [
    await ringSource(workspace, await startRing(workspace, HOLDERS), content),
    await peerSource(workspace, 'hyperdrive-node', content),
    await peerSource(workspace, 'helia-node', content),
  ]
  const [ours, hyperdrive, helia] = await inTurns(
    repeats,
    ...sources.map((source) => async () => count / (await secondsToRead(workspace, source, content))),
  )

  const row = { work: `read ${count.toLocaleString('en')} files of 4 KiB`, unit: 'files/s', ours }
  return [
    { ...row, peer: { name: await versioned('Hyperdrive', 'hyperdrive'), samples: hyperdrive }, minRatio: 1.5 },
    { ...row, peer: { name: await versioned('Helia', 'helia'), samples: helia }, minRatio: 5 },
  ]
}
