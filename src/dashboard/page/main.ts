// Signs in, joins the parts of the page together, and keeps them up to date.
import { call, NO_ANSWER, SIGNED_OUT, signIn, statusOf } from './api.ts'
import { coloursOf } from './colours.ts'
import { byId, show } from './dom.ts'
import { FileBrowser } from './files.ts'
import { reasonOf, time } from './format.ts'
import { showHosts } from './hosts.ts'
import { Lookup } from './lookup.ts'
import { poll } from './poll.ts'
import { drawRing } from './ring.ts'
import type { Scene } from './scene.ts'
import { showHealth, showSummary } from './summary.ts'
import { Uploads } from './uploads.ts'
import { refreshUsage } from './usage.ts'

const RETRY_MS = 1000

type PageState = 'starting' | 'live' | 'gone' | 'locked'
let state: PageState = 'starting'

function enter(next: PageState): void {
  document.body.dataset.state = state = next
  byId('board').inert = next !== 'live'
  show(byId('link'), { starting: 'Connecting', live: 'Live', gone: 'No answer', locked: 'Signed out' }[next])
}

function lock(error: unknown): void {
  enter('locked')
  document.title = 'Ringstore'
  show(byId('locked-reason'), reasonOf(error))
}

function start(): void {
  const scene: Scene = {
    members: [],
    colours: new Map(),
    toggle(peerId) {
      scene.selected = scene.selected === peerId ? undefined : peerId
      lookup.clear()
    },
  }
  const draw = (): void => {
    drawRing(scene)
    showHosts(scene)
  }
  const lookup = new Lookup((trace) => {
    scene.trace = trace
    if (trace !== undefined) scene.selected = undefined
    draw()
  })
  const files = new FileBrowser((cid) => lookup.trace(cid))
  const wakeUsage = poll(async () => (state === 'live' ? refreshUsage() : Infinity))
  const refresh = (): void => {
    void files.refresh()
    wakeUsage()
  }
  new Uploads(() => files.target, refresh)
  byId('host-filter').addEventListener('input', draw)
  addEventListener('keydown', ({ key }) => {
    if (key !== 'Escape') return
    scene.selected = undefined
    lookup.clear()
  })

  let heardAtMs: number | undefined
  poll(async () => {
    try {
      const overview = await call('GET overview')
      const { members } = overview
      heardAtMs = Date.now()
      Object.assign(scene, { members, colours: coloursOf(members) })
      if (!members.some(({ peerId }) => peerId === scene.selected)) scene.selected = undefined
      showSummary(overview)
      draw()
      if (state !== 'live') {
        enter('live')
        refresh()
      }
      return overview.nextMs
    } catch (error) {
      if (statusOf(error) === SIGNED_OUT) {
        lock(error)
        return Infinity
      }
      const cause = statusOf(error) === NO_ANSWER ? 'The node has stopped, or cannot be reached.' : reasonOf(error)
      const age = heardAtMs === undefined ? '' : ` This is how the ring stood on ${time(heardAtMs)}.`
      showHealth({ state: 'unknown', summary: cause + age })
      enter('gone')
      return RETRY_MS
    }
  })
}

// A new link that is pasted into this tab differs only in its fragment, which loads nothing by itself.
addEventListener('hashchange', () => location.reload())
signIn().then(start, lock)
