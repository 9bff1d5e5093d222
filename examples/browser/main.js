// Joins the ring as a client, and hands the node to each part of the page.
import { createNode } from 'ringstore'
import { startNote } from './note.js'
import { $, say } from './page.js'
import { receiveFile } from './receive.js'
import { shareFiles } from './share.js'

const STATUS_INTERVAL_MS = 1000

const cid = new URLSearchParams(location.search).get('file')
$('share').hidden = cid !== null
$('receive').hidden = cid === null

try {
  // Only the first visit needs the ring. After that the node starts at once, from what it keeps in IndexedDB.
  const node = await createNode({ invite: import.meta.env.VITE_INVITE })
  const note = startNote(node, (await node.status()).ring)
  if (cid === null) shareFiles(node)
  else void receiveFile(node, cid)

  const showMembers = async () => {
    const { members } = await node.status()
    say('members', `${members} ${members === 1 ? 'member' : 'members'} live`, members > 0 ? 'good' : 'waiting')
    note.setOnline(members > 0)
  }
  await showMembers()
  setInterval(() => void showMembers(), STATUS_INTERVAL_MS)
} catch (error) {
  $('cards').hidden = true
  say('members', 'Not connected', 'bad')
  say('problem', `This tab could not join the ring. Reload to try again. ${error.message}`, 'bad')
}
