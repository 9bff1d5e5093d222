import type { Chord } from '../chord/chord.ts'
import type { Known } from '../chord/table.ts'

function stateOf({ member, standing }: Known): string {
  return member.phase === 'left' ? 'left' : standing
}

const SENTENCES: Record<string, string> = {
  live: 'is answering again',
  silent: 'has stopped answering',
  lost: 'is lost, so its copies are being made again',
  forgotten: 'has been forgotten',
  left: 'has left the ring',
}

/** Tells an operator what happens among a host's neighbours. Call it once the host has joined. */
export function reportChanges(chord: Chord, say: (message: string) => void): void {
  const snapshot = (): Map<Known, string> =>
    new Map([...chord.view.neighbourhood.hosts].map((known) => [known, stateOf(known)]))
  let before = snapshot()
  let wasCutOff = false
  let wasFull = false

  chord.onChange(() => {
    const now = snapshot()
    for (const [known, state] of before) {
      if (stateOf(known) !== state) say(`${known.member.host} ${SENTENCES[stateOf(known)]}.`)
    }
    for (const known of now.keys()) {
      if (!before.has(known) && known.member.phase !== 'settled') {
        say(`${known.member.host} ${known.member.phase === 'returning' ? 'has returned' : 'has joined'}.`)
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
