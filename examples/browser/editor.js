// Ties a textarea to a Yjs text. Only what changed is passed each way, which is what keeps the caret in its place.
import * as Y from 'yjs'

export function bindEditor(textarea, doc) {
  const text = copyOutsideComposition(doc, textarea).getText()
  textarea.value = text.toJSON()
  textarea.disabled = false

  textarea.addEventListener('input', () => {
    const { index, removed, added } = difference(text.toJSON(), textarea.value, textarea.selectionEnd)
    text.doc.transact(() => {
      text.delete(index, removed)
      text.insert(index, added)
    })
  })

  text.observe(({ delta }, { local }) => {
    if (local) return
    const { selectionDirection } = textarea
    let index = 0
    for (const { retain = 0, insert = '', delete: removed = 0 } of delta) {
      if (retain === 0) textarea.setRangeText(insert, index, index + removed, 'preserve')
      index += retain + insert.length
    }
    textarea.selectionDirection = selectionDirection
  })
}

/**
 * A change from elsewhere would break up an accent or a word that an input method is half way through. So the textarea
 * shows a copy of the document, which gets such changes only afterwards.
 */
function copyOutsideComposition(doc, textarea) {
  const copy = new Y.Doc()
  const waiting = [Y.encodeStateAsUpdate(doc)]
  let composing = false
  const catchUp = () => {
    if (!composing) for (const update of waiting.splice(0)) Y.applyUpdate(copy, update, doc)
  }
  copy.on('update', (update, origin) => origin === doc || Y.applyUpdate(doc, update, copy))
  doc.on('update', (update, origin) => {
    if (origin !== copy) waiting.push(update)
    catchUp()
  })
  textarea.addEventListener('compositionstart', () => (composing = true))
  textarea.addEventListener('compositionend', () => {
    composing = false
    catchUp()
  })
  catchUp()
  return copy
}

/** The one edit that turns `before` into `after`. It ends at the caret, which says which "l" of "hello" was typed. */
function difference(before, after, caret) {
  // By code point, so that an emoji is never cut in two.
  const [old, now] = [Array.from(before), Array.from(after)]
  const maxTail = Math.min(old.length, Array.from(after.slice(caret)).length)
  let tail = 0
  while (tail < maxTail && old.at(-1 - tail) === now.at(-1 - tail)) tail++
  let head = 0
  while (head < Math.min(old.length, now.length) - tail && old[head] === now[head]) head++
  const middle = (points) => points.slice(head, points.length - tail).join('')
  return { index: old.slice(0, head).join('').length, removed: middle(old).length, added: middle(now) }
}
