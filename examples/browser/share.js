// Stores a dropped or chosen file, and gives a link to it.
import prettyBytes from 'pretty-bytes'
import { $, explain, say } from './page.js'

export function shareFiles(node) {
  let adding

  async function share(file) {
    if (file === undefined) return
    adding?.abort()
    const { signal } = (adding = new AbortController())
    say('share-name', file.name)
    say('share-status', `Storing ${prettyBytes(file.size)}…`)
    Object.assign($('share-progress'), { hidden: false, max: file.size || 1, value: 0 })
    $('shared').hidden = false
    $('link-row').hidden = true
    try {
      let copies
      // A file's CID covers only its bytes. With a folder around it, one CID gives the name too.
      const cid = await node.files.addTree([{ type: 'file', path: file.name, content: file }], {
        signal,
        onProgress: ({ bytes }) => ($('share-progress').value = bytes),
        onReceipt: (receipt) => (copies = receipt.copies),
      })
      signal.throwIfAborted()
      say('share-status', `${prettyBytes(file.size)} · ${copies} ${copies === 1 ? 'copy' : 'copies'} stored`)
      say('copy', 'Copy')
      $('link').value = new URL(`?file=${cid}`, location.href).href
      $('link-row').hidden = false
    } catch (error) {
      if (signal.aborted) return
      say('share-status', `Not stored. ${explain(error)}`, 'bad')
    }
    $('share-progress').hidden = true
  }

  $('chooser').disabled = false
  $('chooser').addEventListener('change', ({ target }) => {
    void share(target.files[0])
    // Otherwise choosing the same file again would do nothing.
    target.value = ''
  })

  // The whole window takes the drop, because on a near miss the browser would leave the page to open the file.
  for (const type of ['dragover', 'dragleave', 'drop']) {
    addEventListener(type, (event) => {
      if (!event.dataTransfer.types.includes('Files')) return
      event.preventDefault()
      $('drop').classList.toggle('over', type === 'dragover')
      if (type === 'drop') void share(event.dataTransfer.files[0])
    })
  }

  $('copy').addEventListener('click', () => {
    $('link').select()
    navigator.clipboard.writeText($('link').value).then(
      () => say('copy', 'Copied'),
      () => say('share-status', 'The browser refused to copy. The link is selected, so copy it by hand.', 'bad'),
    )
  })
}
