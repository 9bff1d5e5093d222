// What "expel" says before and after. Its reader has just lost a machine, so each part says what to do about it.

import { quote } from '../../../files/path.ts'
import type { Expelled } from '../../../index.ts'
import { aligned, shownHost, shownName, shownTime } from '../../output.ts'

export function previewLines(report: Expelled, sinceMs: number | undefined): string[] {
  const { own, member, canStrikeBack, heldTokens } = report
  const canKeep = [...report.letIn, ...report.invites, ...report.shares].some(({ kept }) => !kept)
  return paragraphs([
    [
      `This expels ${labelOf(report)}, ${own ? 'one of your own devices' : "another user's member"}.`,
      `It will be able to read nothing new, and to change nothing. It keeps what it already has.`,
      ...(own ? ['Your spaces and volumes get new keys. Your other devices need do nothing.'] : []),
      ...(member ? ['The other hosts make its copies again.'] : []),
    ],
    sinceMs === undefined ? [] : [`It counts as stolen since ${shownTime(sinceMs)}.`],
    ...findings(report, sinceMs),
    secretWarning(report),
    canKeep ? ['To keep any of those that you trust, add --keep and its id.'] : [],
    section(
      "It has tokens for these, which are other people's. Only their owners can revoke them:",
      heldTokens.map((name) => [shownName(name)]),
    ),
    canStrikeBack
      ? [
          'warning: That device is older than this one, so a thief could use it to undo this and expel you.',
          'To prevent that, run this command with --secret, which asks for your recovery secret.',
        ]
      : [],
  ])
}

/** Someone who gave --yes has seen no preview, and is shown its findings here. */
export function outcomeLines(report: Expelled, sinceMs: number | undefined, withFindings: boolean): string[] {
  const { unheard, unfinished } = report
  return paragraphs([
    [`Expelled ${labelOf(report)}.`],
    ...(withFindings ? findings(report, sinceMs) : []),
    secretWarning(report),
    section(
      'These hosts could not be told. Each still lets it in, until it hears from another host:',
      unheard.map((host) => [shownHost(host)]),
    ),
    section(
      'The work on these is not finished. Keep this node running, and it will finish by itself:',
      [...Map.groupBy(unfinished, ({ reason }) => reason)].map(([reason, all]) => [
        `${all.map(({ space }) => shownName(space)).join(', ')}: ${shownName(reason)}`,
      ]),
    ),
    ['What to do next:', ...nextSteps(report, sinceMs).map((line) => `  ${line}`)],
  ])
}

function secretWarning({ hadSecret }: Expelled): string[] {
  if (!hadSecret) return []
  return [
    'warning: That device still had your recovery secret. A thief who finds it can come back as a new device of yours.',
    'Only a new ring prevents that: see "If the thief has your recovery secret" in docs/operating.md.',
  ]
}

function findings({ letIn, invites, shares, undone }: Expelled, sinceMs: number | undefined): string[][] {
  const fate = (kept: boolean): string => (kept ? 'stays' : 'ends')
  const named = (name: string): string => (name === '' ? '(no name)' : shownName(name))
  const advice =
    sinceMs === undefined && letIn.some(({ kept }) => kept)
      ? ['Expel any that you do not know. With --since, all that came after the theft are shut out too.']
      : []
  return [
    [
      ...section(
        'Hosts that it let in, or that joined with the same invite as it did:',
        letIn.map((host) => [host.kept ? 'stays' : 'shut out', shownHost(host)]),
      ),
      ...advice,
    ],
    section(
      'Invites that it made, or joined with:',
      invites.map(({ kept, id, role, name }) => [fate(kept), id, role, named(name)]),
    ),
    section(
      'Tokens that it made:',
      shares.map(({ kept, id, write, space, name }) => [
        fate(kept),
        id,
        `${write ? 'changes' : 'reads'} ${shownName(quote(space))}`,
        named(name),
      ]),
    ),
    section(
      'Its decisions that are undone:',
      undone.map((phrase) => [shownName(phrase)]),
    ),
  ]
}

function nextSteps(report: Expelled, sinceMs: number | undefined): string[] {
  const { own, member, canStrikeBack, heldTokens, invites, shares } = report
  const step = (applies: boolean, text: string): string[] => (applies ? [`- ${shownName(text)}`] : [])
  return [
    ...step(
      canStrikeBack,
      'Run this command again with --secret. Until then, that device can undo this and expel you.',
    ),
    ...step(
      true,
      'If a thief has changed or deleted anything, undo that soon. By default the trash keeps it for 7 days.',
    ),
    ...aligned(undoCommands(own, sinceMs).map(([what, command]) => [`for ${what}:`, command!])).map(
      (line) => `    ${line}`,
    ),
    ...step(own, 'If it had S3 or WebDAV keys of your other nodes, end them there, with "s3 keys" and "s3 revoke".'),
    ...step(
      own && !member && invites.length === 0,
      'It may still have an invite. Find that with "invite ls", and revoke it.',
    ),
    ...step(!own, 'If you gave its user tokens, revoke them, with "volume unshare" and "space unshare".'),
    ...step(
      heldTokens.length > 0,
      `Ask the owners of ${heldTokens.map((name) => quote(name)).join(', ')} to revoke your tokens, and to give you new ones.`,
    ),
    ...step(
      [...invites, ...shares].some(({ kept }) => !kept),
      'Give new invites and tokens to anyone who still needs those that have ended.',
    ),
    ...step(member, 'Run "ringstore members" to see when all data has its copies again.'),
  ]
}

function undoCommands(own: boolean, sinceMs: number | undefined): string[][] {
  const time = sinceMs === undefined ? 'TIME' : `"${shownTime(sinceMs)}"`
  const shared = ['what was stored with no --space', `ringstore space rollback --shared ${time}`]
  if (!own) return [shared]
  return [
    ['a removed or pruned volume', 'ringstore volume undelete NAME'],
    ['changed files', 'ringstore volume log NAME, then ringstore volume restore NAME SNAPSHOT'],
    ['a removed space', 'ringstore space undelete NAME'],
    ['a changed space', `ringstore space rollback NAME ${time}`],
    shared,
  ]
}

function labelOf({ peerId, name }: Expelled): string {
  return peerId === undefined ? shownName(name ?? 'the device') : shownHost({ peerId, name })
}

function section(heading: string, rows: string[][]): string[] {
  return rows.length === 0 ? [] : [heading, ...aligned(rows).map((line) => `  ${line}`)]
}

function paragraphs(all: string[][]): string[] {
  return all.filter(({ length }) => length > 0).flatMap((lines, index) => (index === 0 ? lines : ['', ...lines]))
}
