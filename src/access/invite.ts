import { PastedForm } from './pasted.ts'
import { Invite } from './pb/access.ts'
import { decoding } from './signatures.ts'

export type { Invite }

const FORM = new PastedForm(
  'ringstore1',
  'invite',
  'That is not an invite: one begins with "ringstore1". A member makes one with "ringstore invite".',
)

export function formatInvite(invite: Invite): string {
  return FORM.format(Invite.encode(invite))
}

export function isInvite(pasted: string): boolean {
  return FORM.matches(pasted)
}

export function parseInvite(pasted: string): Invite {
  const bytes = FORM.parse(pasted)
  return decoding('The invite', () => Invite.decode(bytes))
}
