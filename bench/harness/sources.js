// A source is a system that serves some content: `{ reader, contact, ids }` says how a new process reads it.
import { checkHash, contentOf, filesOf, hashOf, hashOfFiles } from './content.js'
import { startSystem } from './remote.js'

/** What to publish and read, as `{ items, hashes, add, read }`. The first item only warms a reader up. */
export async function largeFile(sizeBytes) {
  const items = [
    { seed: 'warm-up', sizeBytes: sizeBytes / 8 },
    { seed: 'timed', sizeBytes },
  ]
  return { items, hashes: await Promise.all(items.map((file) => hashOf(contentOf(file)))), add: 'add', read: 'read' }
}

export async function smallFiles(count, fileBytes) {
  const items = [
    { seed: 'warm-up', count: count / 8, fileBytes },
    { seed: 'timed', count, fileBytes },
  ]
  const hashes = await Promise.all(items.map((folder) => hashOfFiles(filesOf(folder))))
  return { items, hashes, add: 'addFolder', read: 'readFolder' }
}

/** A new process of this system, connected to `contact`. */
export async function connected(workspace, system, contact) {
  const process = await startSystem(workspace, system)
  await process.call('connect', contact)
  return process
}

/** Adds the content to a ring, through a client that then stops. */
export async function ringSource(workspace, { nodes }, content) {
  const contact = await nodes[0].ask(['invite', '--role', 'writer'])
  const publisher = await connected(workspace, 'ringstore-client', contact)
  const ids = await addAll(publisher, content)
  await publisher.stop()
  return { reader: 'ringstore-client', contact, ids }
}

/** Starts one process of a peer, which serves the content. */
export async function peerSource(workspace, system, content) {
  const provider = await startSystem(workspace, system)
  const ids = await addAll(provider, content)
  return { reader: system, contact: await provider.call('address'), ids }
}

/** Has a new process read every item, and returns the seconds that the last took. `andThen` gets the warm reader. */
export async function secondsToRead(workspace, source, { hashes, read }, andThen) {
  const reader = await connected(workspace, source.reader, source.contact)
  let last
  for (const [index, id] of source.ids.entries()) {
    last = await reader.call(read, id)
    checkHash(source.reader, last.hash, hashes[index])
  }
  await andThen?.(reader)
  await reader.stop()
  return last.seconds
}

async function addAll(publisher, { items, add }) {
  const ids = []
  for (const item of items) ids.push(await publisher.call(add, item))
  return ids
}
