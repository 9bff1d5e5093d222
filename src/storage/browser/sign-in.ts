import { UnavailableError } from '../../errors.ts'
import { toHex } from '../../ring/hash.ts'

/** The name of a value that each sign-out replaces with random bytes. */
export const LAST_SIGN_OUT = 'last-sign-out'

type Values = { get(name: string): Promise<Uint8Array | undefined> }

/**
 * One tab's use of a profile, until any tab signs out. A tab hears of that a little late. So each of its transactions
 * checks first, or it could write the erased keys back, or read those of the next user.
 */
export class SignIn {
  private readonly since: string

  constructor(
    lastSignOut: Uint8Array | undefined,
    private readonly onEnded: () => void,
  ) {
    this.since = textOf(lastSignOut)
  }

  async lasts(values: Values): Promise<boolean> {
    if (textOf(await values.get(LAST_SIGN_OUT)) === this.since) return true
    this.onEnded()
    return false
  }

  async check(values: Values): Promise<void> {
    if (!(await this.lasts(values))) throw new UnavailableError('This profile has signed out. Start a new node.')
  }
}

function textOf(value: Uint8Array | undefined): string {
  return value === undefined ? '' : toHex(value)
}
