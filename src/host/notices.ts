// The notices in which a running host tells its operator of losses, and of changes among its neighbours.
import type { Chord } from '../chord/chord.ts'
import type { MemberRow } from '../chord/member-table.ts'
import type { LossBook } from '../dhash/custody/loss-book.ts'
import { ACKNOWLEDGED, OPEN, RECOVERED } from '../dhash/custody/loss-list.ts'
import { hostLabel } from '../ring/member.ts'

function stateOf({ member, standing }: MemberRow): string {
  return member.phase === 'left' ? 'left' : standing
}

const SENTENCES: Record<string, string> = {
  live: 'is answering again',
  silent: 'has stopped answering',
  lost: 'is lost, so its copies are being made again',
  forgotten: 'has been forgotten',
  left: 'has left the ring',
}

const LOSS_SENTENCES: Record<number, string> = {
  [OPEN]: 'Some data may have lost all its copies. Run "ringstore losses".',
  [RECOVERED]: 'A host has come back with data that seemed lost.',
  [ACKNOWLEDGED]: 'A loss of data has been acknowledged.',
}

/** A joiner learns of every old loss at once, and only those that were still open are news. */
export function reportLosses(book: LossBook, say: (message: string) => void): void {
  book.onChange((fresh, wasOpen) => {
    const news = fresh.filter(({ id, state }) => state === OPEN || wasOpen.has(id))
    for (const state of new Set(news.map((entry) => entry.state))) say(LOSS_SENTENCES[state]!)
  })
}

/** Tells an operator what happens among a host's neighbours. Call it once the host has joined. */
export function reportChanges(chord: Chord, say: (message: string) => void): void {
  const snapshot = (): Map<MemberRow, string> =>
    new Map([...chord.view.neighbourhood.hosts].map((known) => [known, stateOf(known)]))
  let before = snapshot()
  let wasCutOff = false
  let wasFull = false

  chord.onChange(() => {
    const now = snapshot()
    for (const [known, state] of before) {
      // A host that speaks another protocol has been named as such already, and is neither silent nor lost.
      if (stateOf(known) !== state && known.foreign !== true)
        say(`${hostLabel(known.member, 'full')} ${SENTENCES[stateOf(known)]}.`)
    }
    for (const known of now.keys()) {
      if (!before.has(known) && known.member.phase !== 'settled') {
        say(`${hostLabel(known.member, 'full')} ${known.member.phase === 'returning' ? 'has returned' : 'has joined'}.`)
      }
    }
    before = now
    if ((chord.self?.full ?? false) !== wasFull) {
      wasFull = !wasFull
      say(wasFull ? 'This host is full, so new data goes to others.' : 'This host has room again.')
    }
    if (chord.cutOff === wasCutOff) return
    wasCutOff = chord.cutOff
    say(
      wasCutOff
        ? 'This node reaches no majority of its neighbours. It serves what it has, and keeps trying them.'
        : 'This node reaches a majority of its neighbours again.',
    )
  })
}
