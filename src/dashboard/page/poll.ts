/**
 * Runs a step, which says how long to wait before the next, for as long as the tab is in view. Steps never overlap.
 * The result asks for one now.
 */
export function poll(step: () => Promise<number>): () => void {
  let timer: ReturnType<typeof setTimeout> | undefined
  let running = false
  let wanted = false

  function wake(): void {
    clearTimeout(timer)
    wanted = true
    if (running || document.hidden) return
    running = true
    wanted = false
    void step().then((waitMs) => {
      running = false
      if (waitMs !== Infinity) timer = setTimeout(wake, wanted ? 0 : waitMs)
    })
  }

  document.addEventListener('visibilitychange', wake)
  wake()
  return wake
}
