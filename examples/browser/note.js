// A note in one record. The ring keeps writes that did not see each other as concurrent versions, and each version is
// a Yjs document, so any number of them merge into one text, in any order, with nobody's edits lost.
import * as Y from 'yjs'
import { keepDraft } from './draft.js'
import { bindEditor } from './editor.js'
import { $, copyOnClick, linkWith, say } from './page.js'

const KEY = 'note'
const RETRY_MS = 1000

/** The space of the note that a link names, or else that of the visitor's own. */
export async function openNote(node, token) {
  if (token !== null) return node.spaces.open(token)
  // Finding a space by its name takes the ring. Opening it by its token works offline.
  const key = `own-note/${(await node.status()).ring}`
  if (localStorage.getItem(key) === null)
    localStorage.setItem(key, (await node.spaces.create('note')).share({ write: true }))
  return node.spaces.open(localStorage.getItem(key))
}

export function startNote(space) {
  const doc = new Y.Doc()
  // What the ring is known to have. Whatever else is in `doc` has yet to be saved.
  const stored = new Y.Doc()
  const unsaved = () => !Y.equalSnapshots(Y.snapshot(doc), Y.snapshot(stored))
  let online = true
  let opened = false
  let saving = false
  let failure

  keepDraft(doc, space.id)
  const editor = bindEditor($('note'), doc.getText())

  $('note-link').value = linkWith({ note: space.share({ write: true }) })
  $('note-link-row').hidden = false
  copyOnClick('note-copy', 'note-link')

  async function merge(values) {
    await editor.ready()
    for (const value of values) for (const each of [stored, doc]) Y.applyUpdate(each, value)
  }

  /** One write at a time. Whatever is typed meanwhile goes into the next. */
  async function save() {
    if (saving) return
    saving = true
    while (unsaved()) {
      show()
      try {
        let merged
        // `update` writes with the context of its read, so it replaces only the versions that were merged here.
        await space.records.update(KEY, async (values) => {
          await merge(values)
          return (merged = Y.encodeStateAsUpdate(doc))
        })
        Y.applyUpdate(stored, merged)
        failure = undefined
      } catch (error) {
        failure = error
        show()
        await new Promise((resolve) => setTimeout(resolve, RETRY_MS))
      }
    }
    saving = false
    failure = undefined
    show()
  }

  /** A watch outlasts outages, so it needs no retries. */
  async function follow() {
    for await (const state of space.records.watch(KEY)) {
      await merge(state?.versions.map(({ value }) => value) ?? [])
      opened = true
      show()
    }
  }

  function show() {
    if (failure && failure.name !== 'UnavailableError') say('note-status', `Not saved. ${failure.message}`, 'bad')
    else if (failure || !online) say('note-status', saving ? 'Waiting offline' : 'Offline', 'waiting')
    else if (saving) say('note-status', 'Saving…')
    else if (!opened) say('note-status', 'Opening…')
    else say('note-status', 'Saved', 'good')
  }

  doc.on('update', () => void save())
  void save()
  follow().catch((error) => say('problem', `The note has stopped updating. ${error.message}`, 'bad'))

  return {
    setOnline(value) {
      online = value
      show()
    },
  }
}
