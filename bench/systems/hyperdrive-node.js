// One Corestore on disk, with a drive for each thing added. It replicates over a socket, and joins no swarm.
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs'
import { connect, createServer } from 'node:net'
import { join } from 'node:path'
import { pipeline } from 'node:stream/promises'
import Corestore from 'corestore'
import Hyperdrive from 'hyperdrive'
import { contentOf, filesOf, timeFolderRead, timeRead } from '../harness/content.js'
import { mapInFlight } from '../harness/load.js'
import { HOST, listen } from '../harness/loopback.js'
import { serve } from '../harness/remote.js'

const FILE = '/file'
const FILES_IN_FLIGHT = 128

const store = new Corestore(process.argv[2])

function replicate(socket, isInitiator) {
  const stream = store.replicate(isInitiator)
  // A reader is stopped without a goodbye.
  for (const end of [socket, stream]) end.on('error', () => socket.destroy())
  socket.pipe(stream).pipe(socket)
}

async function publish(seed, write) {
  const drive = new Hyperdrive(store.namespace(seed))
  await drive.ready()
  await write(drive)
  return drive.key.toString('hex')
}

function publishFiles(seed, files) {
  return publish(seed, async (drive) => {
    const batch = drive.batch()
    for (const [name, bytes] of files) await batch.put(name, bytes)
    await batch.flush()
  })
}

/** Asks for all of a drive at once, which is faster than fetching each block when it is read. */
async function fetchDrive(key) {
  const drive = new Hyperdrive(store.namespace(key), Buffer.from(key, 'hex'))
  await drive.ready()
  await drive.core.get(0)
  await drive.update({ wait: true })
  const { core } = await drive.getBlobs()
  for (const each of [drive.core, core]) each.download({ start: 0, end: -1, linear: true })
  return drive
}

async function* readFile(key) {
  yield* (await fetchDrive(key)).createReadStream(FILE)
}

async function readFolder(key) {
  const drive = await fetchDrive(key)
  const entries = await Array.fromAsync(drive.entries())
  return mapInFlight(entries, FILES_IN_FLIGHT, async ({ key: path, value }) => [
    path.slice(1),
    await drive.blobs.get(value.blob),
  ])
}

serve({
  address: () => listen(createServer({ noDelay: true }, (socket) => replicate(socket, false))),
  connect: (port) => replicate(connect({ host: HOST, port, noDelay: true }), true),
  // Each write of 1 MiB becomes a block. That reads faster than the usual 64 KiB.
  add: (file) => publish(file.seed, (drive) => pipeline(contentOf(file), drive.createWriteStream(FILE))),
  addFolder: (folder) => publishFiles(folder.seed, filesOf(folder)),
  pushFolder: ({ seed, path }) =>
    publishFiles(
      seed,
      readdirSync(path).map((name) => [name, readFileSync(join(path, name))]),
    ),
  async pullFolder({ key, path }) {
    mkdirSync(path)
    for (const [name, bytes] of await readFolder(key)) writeFileSync(join(path, name), bytes)
  },
  read: (key) => timeRead(() => readFile(key)),
  readFolder: (key) => timeFolderRead(() => readFolder(key)),
})
