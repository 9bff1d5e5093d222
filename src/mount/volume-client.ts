import { request, type IncomingMessage } from 'node:http'
import { buffer, json } from 'node:stream/consumers'
import { pipeline } from 'node:stream/promises'
import { setTimeout as sleep } from 'node:timers/promises'
import { codeOf, messageOf } from '../errors.ts'
import { MOUNT_HEADER, VOLUME_GONE } from '../gateways/mount/protocol.ts'
import type { AnswerOf, ArgsOf, CallName, MountEntry, MountFailure, MountTarget } from '../gateways/mount/protocol.ts'
import { ErrnoError } from './errno-error.ts'
import { NODE_RESTART_MS, NODE_SILENCE_MS } from './limits.ts'
import { NodeAgent, NotSentError } from './node-agent.ts'

const RECONNECT_MS = 100
const READS: CallName[] = ['stat', 'list', 'read']

/** Gives the content anew for each try. */
type Body = () => AsyncIterable<Uint8Array>

interface Sending {
  body?: Body | undefined
  /** The answer decides what a program gets to read: a file's content, or a folder's names. */
  isShown?: boolean
}

/** A volume, through the node that runs on a data folder. */
export class VolumeClient {
  /** The node's last answer was that the name no longer stands for the volume that was mounted. */
  isVolumeGone = false
  private readonly agent: NodeAgent
  private silentSinceMs: number | undefined

  constructor(
    dataDir: string,
    private readonly mounted: MountTarget,
  ) {
    this.agent = new NodeAgent(dataDir)
  }

  async call<Name extends Exclude<CallName, 'list' | 'read'>>(
    name: Name,
    args: ArgsOf<Name>,
    body?: Body,
  ): Promise<AnswerOf<Name>> {
    return (await json(await this.answer(name, args, { body }))) as AnswerOf<Name>
  }

  /** What is at a path, for a program that is about to read it. */
  async statToRead(path: string): Promise<MountEntry | null> {
    return (await json(await this.answer('stat', { path }, { isShown: true }))) as MountEntry | null
  }

  /** A listing that breaks off throws, so it is never taken for a shorter one. */
  async list(path: string): Promise<MountEntry[]> {
    const entries: MountEntry[] = []
    let rest = ''
    for await (const text of (await this.answer('list', { path }, { isShown: true })).setEncoding('utf8')) {
      const lines = (rest + (text as string)).split('\n')
      rest = lines.pop()!
      for (const line of lines) entries.push(JSON.parse(line) as MountEntry)
    }
    return entries
  }

  async read(args: ArgsOf<'read'>): Promise<Buffer> {
    // Whatever the cause, a file that is open must not seem to be absent or short.
    const failure = (cause: string): Error => new Error(`Cannot read ${JSON.stringify(args.path)}: ${cause}`)
    const bytes = await this.answer('read', args)
      .then((answer) => buffer(answer))
      .catch((error: unknown) => Promise.reject(failure(messageOf(error))))
    if (bytes.length !== args.end + 1 - args.start) throw failure('it is not as long as its entry says.')
    return bytes
  }

  /** Ends the calls that are under way, and fails any later one at once. */
  close(): void {
    this.silentSinceMs = -Infinity
    this.agent.close()
  }

  private async answer(call: CallName, args: object, sending: Sending = {}): Promise<IncomingMessage> {
    for (; ; await sleep(RECONNECT_MS)) {
      try {
        const answer = await this.send(call, args, sending)
        const refusal = answer.statusCode === 200 ? undefined : await refusalIn(answer)
        this.silentSinceMs = undefined
        this.isVolumeGone = answer.statusCode === VOLUME_GONE
        if (refusal === undefined) return answer
        throw refusal
      } catch (error) {
        // A change that may have reached the node is not made twice.
        const canRepeat = error instanceof NotSentError || (READS.includes(call) && codeOf(error) === 'ECONNRESET')
        if (!canRepeat || performance.now() - (this.silentSinceMs ??= performance.now()) > NODE_RESTART_MS) throw error
      }
    }
  }

  private async send(call: CallName, args: object, { body, isShown }: Sending): Promise<IncomingMessage> {
    const agent = this.agent
    const { mounted } = this
    // The kernel looks up every name before it writes to it. If lookups needed a proven state, no write could go on
    // while hosts are away, whatever --min-copies is. So only the answers that a program gets to read need proof.
    const allowStale = mounted.allowStale === true || (mounted.minCopies !== undefined && isShown !== true)
    const headers = {
      authorization: `Bearer ${await agent.secret()}`,
      [MOUNT_HEADER]: encodeURIComponent(JSON.stringify({ ...mounted, allowStale, call, args })),
    }
    const outgoing = request({ agent, method: 'POST', path: '/', headers, timeout: NODE_SILENCE_MS })
    outgoing.on('timeout', () => outgoing.destroy(new Error('The node does not answer.')))
    const answer = await new Promise<IncomingMessage>((resolve, reject) => {
      outgoing.on('response', resolve).on('error', reject)
      if (body === undefined) outgoing.end()
      else pipeline(body(), outgoing).catch(reject)
    })
    if (answer.statusCode !== 401) return answer
    outgoing.destroy()
    agent.forgetSecret()
    throw new NotSentError('The node has restarted.')
  }
}

/** A node that is still starting refuses in plain text, before it has looked at the call. */
async function refusalIn(answer: IncomingMessage): Promise<ErrnoError> {
  const text = (await buffer(answer)).toString()
  if (!text.startsWith('{')) throw new NotSentError(text.trim())
  const { code, message } = JSON.parse(text) as MountFailure
  return new ErrnoError(code, message)
}
