// Stores a dropped or chosen file, and gives a link to it.
import prettyBytes from 'pretty-bytes'
import { $, copyOnClick, explain, linkWith, say } from './page.js'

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
    let space
    try {
      let copies
      // A token opens the whole of its space, so each file gets one to itself. It is encrypted: holders cannot read it.
      space = await node.spaces.create(`file ${crypto.getRandomValues(new BigUint64Array(1))[0]}`, { signal })
      // A file's CID covers only its bytes. With a folder around it, one CID gives the name too.
      const cid = await space.files.addTree([{ type: 'file', path: file.name, content: file }], {
        signal,
        onProgress: ({ bytes }) => ($('share-progress').value = bytes),
        onReceipt: (receipt) => (copies = receipt.copies),
      })
      signal.throwIfAborted()
      say('share-status', `${prettyBytes(file.size)} · ${copies} ${copies === 1 ? 'copy' : 'copies'} stored`)
      say('copy', 'Copy')
      $('link').value = linkWith({ file: cid, space: space.share() })
      $('link-row').hidden = false
    } catch (error) {
      // If the ring is out of reach, the error below says so already.
      if (space !== undefined) await discard(space).catch(() => {})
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

  copyOnClick('copy', 'link')
}

/** What a failed add has stored counts against the quota for as long as its pin lasts. */
async function discard({ pins }) {
  for (const pin of await pins.list()) await pins.remove(pin)
}
