import { randomUUID } from 'node:crypto'
import type { Volume } from '../../index.ts'
import { HttpError } from '../../web/http-error.ts'
import { LOCKS } from '../limits.ts'
import type { Markup } from '../markup.ts'

interface LockTarget {
  volume: Pick<Volume, 'id'>
  path: string
}

export interface Lock {
  token: string
  /** Its volume and path, with a slash after each. */
  key: string
  href: string
  exclusive: boolean
  /** It covers all that is in its folder too. */
  deep: boolean
  owner: Markup | undefined
  expiresAtMs: number
}

/** The locks of one node's WebDAV clients. They are only in its memory, and bind no other node and no other kind of client. */
export class Locks {
  private readonly locks = new Map<string, Lock>()

  covering(place: LockTarget): Lock[] {
    const key = keyOf(place)
    return this.live().filter((lock) => covers(lock, key))
  }

  add(place: LockTarget, wanted: Omit<Lock, 'token' | 'key'>): Lock {
    const lock = { ...wanted, key: keyOf(place), token: `urn:uuid:${randomUUID()}` }
    const live = this.live()
    if (
      live.some((other) => (lock.exclusive || other.exclusive) && (covers(other, lock.key) || covers(lock, other.key)))
    )
      throw locked()
    if (live.length >= LOCKS.count) throw new HttpError(503, `The node holds ${LOCKS.count} locks, which is the limit.`)
    this.locks.set(lock.token, lock)
    return lock
  }

  remove({ token }: Lock): void {
    this.locks.delete(token)
  }

  /** For when the path has gone. */
  removeWithin(place: LockTarget): void {
    for (const lock of this.live()) if (lock.key.startsWith(keyOf(place))) this.remove(lock)
  }

  /** Fails unless the tokens open whatever a change would touch. One that makes or removes a path touches its folder too. */
  check(place: LockTarget, tokens: Set<string>, change: 'content' | 'existence'): void {
    const key = keyOf(place)
    const parent = key.replace(/[^/]+\/$/, '')
    const inTheWay = this.live().filter(
      (lock) => covers(lock, key) || (change === 'existence' && (lock.key === parent || lock.key.startsWith(key))),
    )
    // Of shared locks, any one will do.
    const held = inTheWay.filter(({ token }) => tokens.has(token))
    if (!inTheWay.every((lock) => held.some((own) => covers(own, lock.key) || covers(lock, own.key)))) throw locked()
  }

  private live(): Lock[] {
    for (const lock of this.locks.values()) if (lock.expiresAtMs <= Date.now()) this.remove(lock)
    return [...this.locks.values()]
  }
}

function keyOf({ volume, path }: LockTarget): string {
  return `${volume.id}/${path && `${path}/`}`
}

function covers(lock: Lock, key: string): boolean {
  return lock.deep ? key.startsWith(lock.key) : key === lock.key
}

function locked(): HttpError {
  return new HttpError(423, 'Another client has locked it.')
}
