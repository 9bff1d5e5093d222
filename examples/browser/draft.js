// Keeps the note in this browser. localStorage writes at once, so a reload right after a keystroke loses nothing.
import { fromString, toString } from 'uint8arrays'
import * as Y from 'yjs'
import { say } from './page.js'

export function keepDraft(doc, spaceId) {
  const prefix = `note/${spaceId}/`
  // Each tab has a key of its own, or two that are offline would overwrite each other.
  const write = () => {
    try {
      localStorage.setItem(prefix + doc.clientID, toString(Y.encodeStateAsUpdate(doc), 'base64'))
      return true
    } catch (error) {
      say('problem', `Offline edits will not survive a reload. ${error.message}`, 'bad')
      return false
    }
  }

  const drafts = Object.entries(localStorage).filter(([key]) => key.startsWith(prefix))
  for (const [, draft] of drafts) Y.applyUpdate(doc, fromString(draft, 'base64'))
  // This tab's draft now holds the others, except for any that has changed since it was read.
  if (write()) for (const [key, draft] of drafts) if (localStorage.getItem(key) === draft) localStorage.removeItem(key)
  doc.on('update', write)
}
