// What the parts of the page have in common.

export const $ = (id) => document.getElementById(id)

/** Sets text, never markup. The style sheet colours it by its tone. */
export function say(id, text, tone = '') {
  // A screen reader would repeat a status each time that it is set.
  if ($(id).textContent !== text) $(id).textContent = text
  $(id).dataset.tone = tone
}

/** Tokens go in the fragment, which a browser sends to no server. */
export function linkWith(fields) {
  return new URL(`#${new URLSearchParams(fields)}`, location.href).href
}

export function copyOnClick(buttonId, fieldId) {
  $(buttonId).addEventListener('click', () => {
    $(fieldId).select()
    navigator.clipboard.writeText($(fieldId).value).then(
      () => say(buttonId, 'Copied'),
      () => say('problem', 'The browser refused to copy. The link is selected, so copy it by hand.', 'bad'),
    )
  })
}

export function explain(error) {
  return error.name === 'UnavailableError' ? 'The ring is out of reach. Try again when it is back.' : error.message
}
