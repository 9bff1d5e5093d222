// Saving takes a moment, even to this device, and localStorage writes at once. So edits wait there until they are saved,
// and a reload right after a keystroke loses nothing.
import { fromString, toString } from 'uint8arrays'
import * as Y from 'yjs'

export function keepDraft(provider, spaceId) {
  const { doc } = provider
  const prefix = `note/${spaceId}/`
  // Each tab has a key of its own, and takes over those of earlier ones.
  const key = prefix + doc.clientID
  let unsaved = []

  function keep(update) {
    unsaved = [Y.mergeUpdates([...unsaved, update])]
    try {
      localStorage.setItem(key, toString(unsaved[0], 'base64'))
      return true
    } catch {
      // There is no room. The provider saves the edit all the same.
      return false
    }
  }

  doc.on('update', (update, origin) => origin === provider || keep(update))
  provider.on('saved', (saved) => {
    if (!saved) return
    unsaved = []
    localStorage.removeItem(key)
  })
  for (const [name, draft] of Object.entries(localStorage).filter(([each]) => each.startsWith(prefix))) {
    const update = fromString(draft, 'base64')
    Y.applyUpdate(doc, update)
    if (keep(update) && localStorage.getItem(name) === draft) localStorage.removeItem(name)
  }
}
