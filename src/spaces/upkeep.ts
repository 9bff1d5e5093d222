// Finishes, in the background, whatever a user's devices have left undone: listing tokens, ending those that have
// expired, giving out new keys after an expulsion, and erasing a recovery secret that has been saved.

import { NotAuthorizedError } from '../errors.ts'
import { readAhead } from '../time/read-ahead.ts'
import { listThisDevice } from './devices.ts'
import { tendSecret } from './recovery.ts'
import { asObstacle } from './space-owner.ts'
import type { OwnSpaces } from './spaces.ts'

const SPACES_AT_ONCE = 4

/** What is left after a round of upkeep. */
export interface Outstanding {
  /** By the name of a space, or of the user's lists, why its work could not be finished. */
  obstacles: Map<string, Error>
  /** When the next token expires. */
  nextExpiryMs: number
}

/** Does all that is outstanding in each of the user's own spaces. One that fails holds up no other. */
export async function settleSpaces(spaces: OwnSpaces): Promise<Outstanding> {
  const outstanding: Outstanding = { obstacles: new Map(), nextExpiryMs: Infinity }
  const lists = await spaces.listsInUse()
  if (lists === undefined) return outstanding
  const { keychain, unlisted } = lists
  const noting = (name: string) => (error: unknown) => {
    if (!outstanding.obstacles.has(name)) outstanding.obstacles.set(name, asObstacle(error))
  }
  const inLists = noting('(your lists)')

  // The home space comes first, as every other's new key is sealed under its own.
  const home = await keychain.home.owner!.settle().catch(inLists)
  if (home === undefined) return outstanding
  if (home.obstacle !== undefined) inLists(home.obstacle)
  else if (!home.grants.some(({ grantee }) => grantee.key === keychain.identity.device))
    await listThisDevice(keychain, undefined, true).catch(inLists)
  await spaces.inTurn(() => tendSecret(spaces)).catch(inLists)
  await unlisted.flush().catch(inLists)

  const all = (await spaces.everySpace({ onIncomplete: inLists }).catch(inLists)) ?? []
  const settling = readAhead(
    all.filter(({ space }) => space.owner !== undefined && space !== keychain.home),
    {
      admits: (_space, queued) => queued < SPACES_AT_ONCE,
      async load({ name, space: { owner } }) {
        const { grants = [], obstacle } = (await owner!.settle().catch(noting(name))) ?? {}
        if (obstacle !== undefined) noting(name)(obstacle)
        for (const grant of grants.filter((each) => owner!.isInForce(each)))
          outstanding.nextExpiryMs = Math.min(outstanding.nextExpiryMs, grant.chain.grant!.expiresAtMs)
      },
    },
  )
  while ((await settling.next()).done !== true);
  return outstanding
}

/** Trying again cannot help a device that has been shut out. */
export function isWorthRetrying({ obstacles }: Outstanding): boolean {
  return [...obstacles.values()].some((error) => !(error instanceof NotAuthorizedError))
}

export { isMarkedSaved } from './recovery.ts'
