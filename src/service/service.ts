import { serviceCapabilities, serviceDependencies, setMaxListeners, type Startable } from '@libp2p/interface'
import { raceSignal } from 'race-signal'
import type { Blocks, CallOptions } from '../blocks/api.ts'
import { createBlocks } from '../blocks/blocks.ts'
import { leave } from '../dhash/leave.ts'
import { InvalidInputError, UnavailableError } from '../errors.ts'
import { createFiles, type Files } from '../files/index.ts'
import { DEFAULT_JOIN_TIMEOUT_MS, SECOND_MS } from '../limits.ts'
import { sha256, toHex } from '../ring/hash.ts'
import { openDiskEngine } from '../storage/disk-engine.ts'
import type { Engine } from '../storage/engine.ts'
import { MemoryEngine } from '../storage/memory-engine.ts'
import { sleep } from '../time/bell.ts'
import { systemClock } from '../time/clock.ts'
import { Turns } from '../time/turns.ts'
import type { Arrival, InviteOptions, LeaveOptions, Ringstore, RingstoreInit, Status } from './api.ts'
import type { RingstoreComponents } from './components.ts'
import { checkInit, eraseKeyring, openKeyring } from './membership.ts'
import { forget, invite, status } from './operations.ts'
import { Session } from './session.ts'

/** What a standalone node does differently from one that is a guest. */
export interface Hosting {
  /** A store that counts as durable, in place of the one in `dataDir`. */
  engine?: Engine
  /** Opens the listeners, once it is known whether the node is a member. */
  listen?(session: Session): Promise<void>
}

interface Run {
  session: Session
  arrival: Promise<Arrival>
  serving: boolean
}

/** Ringstore as a libp2p service. */
export class Service implements Ringstore, Startable {
  readonly [Symbol.toStringTag] = 'ringstore'
  readonly [serviceCapabilities] = ['ringstore']
  readonly [serviceDependencies] = ['@libp2p/identify']
  readonly blocks: Blocks
  readonly files: Files
  private run: Run | undefined
  private begin: (() => void) | undefined
  private readonly turns = new Turns()

  constructor(
    private readonly components: RingstoreComponents,
    private readonly init: RingstoreInit,
    private readonly hosting: Hosting = {},
  ) {
    checkInit(init)
    this.blocks = createBlocks({
      standingPin: toHex(sha256('ringstore/1/standing-pin\n', components.peerId.toString())),
      serve: (signal, call) => this.serve(signal, ({ dhash }) => call(dhash, signal)),
    })
    this.files = createFiles(this.blocks)
  }

  start(): Promise<void> {
    return this.turns.run('life', async () => {
      if (this.run !== undefined) return
      const { components, init, hosting } = this
      const durable = hosting.engine !== undefined || init.dataDir !== undefined
      const engine =
        hosting.engine ?? (init.dataDir === undefined ? new MemoryEngine() : await openDiskEngine(init.dataDir))
      try {
        const session = new Session({
          components,
          init,
          engine,
          durable,
          keyring: await openKeyring(engine, init, durable),
        })
        setMaxListeners(Infinity, session.signal)
        const begun = new Promise<void>((resolve) => (this.begin = resolve))
        const run: Run = {
          session,
          serving: false,
          arrival: raceSignal(
            begun.then(() => this.arrive(run)),
            session.signal,
          ),
        }
        // Whoever calls on the node hears of a refusal. It must not crash a host that never does.
        run.arrival.catch((error: unknown) => components.logger.forComponent('ringstore').error('%e', error))
        this.run = run
      } catch (error) {
        await engine.close()
        throw error
      }
    })
  }

  afterStart(): void {
    this.begin?.()
  }

  beforeStop(): Promise<void> {
    return this.stop()
  }

  stop(): Promise<void> {
    return this.turns.run('life', async () => {
      const { run } = this
      if (run === undefined) return
      this.run = undefined
      try {
        await run.session.stop(stopped())
      } finally {
        await run.session.engine.close()
      }
    })
  }

  async ready({ signal }: CallOptions = {}): Promise<Arrival> {
    return raceSignal(this.running().arrival, signal)
  }

  /** Like `ready`, but it fails with what stands in the way once the time is up. */
  async readyWithin(timeoutMs: number, signal?: AbortSignal): Promise<void> {
    const { session } = this.running()
    let cancel = (): void => undefined
    const late = new Promise<never>((_, reject) => {
      if (timeoutMs === Infinity) return
      cancel = systemClock.after(timeoutMs, () =>
        reject(session.obstacle ?? new UnavailableError('This node has not joined its ring yet.')),
      )
    })
    await Promise.race([this.ready({ signal }), late]).finally(cancel)
  }

  invite(options: InviteOptions = {}): Promise<string> {
    return this.serve(options.signal, (session) => invite(session, options))
  }

  async status(): Promise<Status> {
    return status(this.running().session)
  }

  forget(peerId: string, { signal }: CallOptions = {}): Promise<string[]> {
    return this.serve(signal, (session) => forget(session, peerId))
  }

  async leave({ signal, onProgress }: LeaveOptions = {}): Promise<void> {
    await this.readyWithin(DEFAULT_JOIN_TIMEOUT_MS, signal)
    await this.turns.run('leave', async () => {
      const { chord, engine, replicator, signal: stopping } = this.running().session
      if (replicator === undefined)
        throw new InvalidInputError('This node is a client and holds no data, so just stop it.')
      const either = AbortSignal.any(signal === undefined ? [stopping] : [signal, stopping])
      await leave({ chord, engine, clock: systemClock }, { signal: either, onProgress })
      await eraseKeyring(engine)
      await this.stop()
    })
  }

  private async arrive(run: Run): Promise<Arrival> {
    await (this.hosting.listen?.(run.session) ?? this.listenersOpen(run.session))
    run.session.signal.throwIfAborted()
    const arrival = await run.session.arrive()
    run.serving = true
    return arrival
  }

  /** libp2p opens its listeners while its services start, and tells them nothing when it has finished. */
  private async listenersOpen({ signal }: Session): Promise<void> {
    const { addressManager, transportManager } = this.components
    const open = (): number =>
      transportManager.getListeners().filter((listener) => listener.getAddrs().length > 0).length
    // One that takes longer, such as a relay, is added to the record when it comes.
    const deadline = systemClock.now() + SECOND_MS
    while (open() < addressManager.getListenAddrs().length && systemClock.now() < deadline)
      await sleep(systemClock, 10, signal)
  }

  private running(): Run {
    if (this.run === undefined) throw stopped()
    return this.run
  }

  private async serve<T>(signal: AbortSignal | undefined, call: (session: Session) => Promise<T>): Promise<T> {
    signal?.throwIfAborted()
    const { session, serving } = this.running()
    if (!serving) await this.readyWithin(DEFAULT_JOIN_TIMEOUT_MS, signal)
    try {
      return await raceSignal(call(session), signal)
    } catch (error) {
      throw session.signal.aborted ? stopped() : error
    }
  }
}

function stopped(): UnavailableError {
  return new UnavailableError('This node is not running.')
}
