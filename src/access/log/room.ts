// How full the access log is. Nothing ever leaves it, so it is shared out in such a way that whoever fills their part
// can still be expelled, and the first admin's spaces still get new keys.

import { MAX_LOG_BYTES, MAX_STATEMENTS } from './limits.ts'
import type { Roster } from './roster.ts'
import type { Statement } from './statement.ts'

/** How full the log may be when it takes a statement from each of these. */
const SHARES = { guests: 1 / 4, clients: 1 / 2, members: 5 / 8, expulsions: 7 / 8, 'the first admin': 1 }
/** The part that one device, or one recovery secret, may sign. */
const SHARE_OF_ONE = 1 / 4

class Tally {
  private statements = 0
  private bytes = 0

  add({ bytes }: Statement, sign: 1 | -1): void {
    this.statements += sign
    this.bytes += sign * bytes.length
  }

  get isEmpty(): boolean {
    return this.statements === 0
  }

  fits({ bytes }: Statement, share: number): boolean {
    return this.statements < share * MAX_STATEMENTS && this.bytes + bytes.length <= share * MAX_LOG_BYTES
  }
}

export class LogRoom {
  private readonly total = new Tally()
  private readonly bySigner = new Map<string, Tally>()

  count(statement: Statement, sign: 1 | -1): void {
    const { device } = statement.signer.author
    const tally = this.bySigner.get(device) ?? new Tally()
    for (const each of [this.total, tally]) each.add(statement, sign)
    if (tally.isEmpty) this.bySigner.delete(device)
    else this.bySigner.set(device, tally)
  }

  /** Says why there is no room for a statement, if there is none. The roster is needed only once the log is half full. */
  refusalOf(statement: Statement, fromGuest: boolean, roster: () => Roster): string | undefined {
    const { signer, kind } = statement
    if (this.bySigner.get(signer.author.device)?.fits(statement, SHARE_OF_ONE) === false)
      return "This device has signed as much of the ring's access log as one may. Use another of your devices."
    let whose: keyof typeof SHARES = fromGuest ? 'guests' : 'clients'
    if (!fromGuest && !this.total.fits(statement, SHARES.clients)) {
      const rank = roster().admins?.rankOf(signer.user)
      if (rank !== undefined || roster().hasUser(signer.user)) whose = 'members'
      // A stolen device that is no admin's can sign neither of these.
      if (whose === 'members' && kind === 'expulsion' && (rank !== undefined || signer.device === undefined))
        whose = 'expulsions'
      if (rank === 0) whose = 'the first admin'
    }
    if (this.total.fits(statement, SHARES[whose])) return undefined
    return `The ring's access log holds ${MAX_STATEMENTS} statements, and the part that ${whose} may fill is full.`
  }
}
