import { InvalidInputError, messageOf } from '../../errors.ts'
import type { Receipt, VolumeChange, VolumeEntry, VolumeOutcome } from '../../index.ts'
import type { Call } from '../call.ts'
import type { Frame } from '../frames.ts'
import { MAX_CHUNK_BYTES } from '../limits.ts'
import { volumeOf } from './volumes.ts'

type FileChange = Extract<VolumeChange, { type: 'file' }>

/** A file's content follows its header. `discard` after that content says that it is not to be kept, and why. */
export type WriteHeader =
  | Omit<FileChange, 'content'>
  | Exclude<VolumeChange, FileChange>
  | { type: 'discard'; reason: string }

export type WriteOutcome =
  | Exclude<VolumeOutcome, { status: 'refused' }>
  | { path: string; status: 'refused'; reason: string }

/** Each path's entry, then any content, and then `end`. One that has gone has only its `end`. */
export type ReadItem = VolumeEntry | Uint8Array | { type: 'end'; path: string; failure?: string }

/** Gives one outcome for each change, in order. */
export async function volumeWrite(call: Call<WriteOutcome>): Promise<Receipt | null> {
  let worst: Receipt | null = null
  const onReceipt = ({ copies, degraded, leaseEndsAtMs }: Receipt): void => {
    worst = {
      leaseEndsAtMs,
      ...worst,
      copies: Math.min(copies, worst?.copies ?? copies),
      degraded: degraded || worst?.degraded === true,
    }
  }
  const volume = await volumeOf(call)
  for await (const outcome of volume.writeMany(changesIn(call.body), { signal: call.signal, onReceipt })) {
    const { path, status } = outcome
    await call.send(status === 'refused' ? { path, status, reason: outcome.error.message } : outcome)
  }
  return worst
}

/** The body is `{ path }` for each file to read. */
export async function volumeRead(call: Call<ReadItem>): Promise<void> {
  async function* paths(): AsyncGenerator<string> {
    for await (const frame of call.body) yield (itemIn(frame) as { path: string }).path
  }
  for await (const reading of (await volumeOf(call)).readMany(paths(), { signal: call.signal })) {
    let failure = reading.entry === undefined ? 'it has just been removed from the volume.' : undefined
    if (reading.entry !== undefined) {
      await call.send(reading.entry)
      try {
        for await (const piece of reading.content) await call.send(piece)
      } catch (error) {
        // A file that is lost or malformed need not stop the others. An outage would fail them all, slowly.
        if (!(error instanceof Error) || !['NotFoundError', 'InvalidInputError'].includes(error.name)) throw error
        failure = messageOf(error)
      }
    }
    await call.send({ type: 'end', path: reading.path, failure })
  }
}

/** An upload that is cut off throws from `body`, so it is never taken for a shorter file. */
async function* changesIn(body: AsyncIterable<Frame>): AsyncGenerator<VolumeChange> {
  const frames = body[Symbol.asyncIterator]()
  let next = await frames.next()
  const discard = (): { reason: string } | undefined => {
    const item = next.done === true || next.value.kind === 'bytes' ? undefined : (itemIn(next.value) as WriteHeader)
    return item?.type === 'discard' ? item : undefined
  }

  async function* content(start: Uint8Array[]): AsyncGenerator<Uint8Array> {
    yield* start
    for (; next.done !== true && next.value.kind === 'bytes'; next = await frames.next()) yield next.value.bytes
    const reason = discard()?.reason
    if (reason !== undefined) throw new InvalidInputError(reason)
  }

  while (next.done !== true) {
    const header = itemIn(next.value) as Exclude<WriteHeader, { type: 'discard' }>
    next = await frames.next()
    if (header.type !== 'file') {
      yield header
      continue
    }
    // A small file is handed over whole, which lets many be stored at once.
    const start: Uint8Array[] = []
    for (let bytes = 0; bytes <= MAX_CHUNK_BYTES && next.done !== true && next.value.kind === 'bytes';) {
      start.push(next.value.bytes)
      bytes += next.value.bytes.length
      next = await frames.next()
    }
    const whole = next.done === true || (next.value.kind !== 'bytes' && discard() === undefined)
    yield { ...header, content: whole ? (start.length === 1 ? start[0]! : Buffer.concat(start)) : content(start) }
    // Content that was refused is still in the body.
    while (next.done !== true && (next.value.kind === 'bytes' || discard() !== undefined)) next = await frames.next()
  }
}

/** The volume checks the fields. */
function itemIn(frame: Frame): object {
  if (frame.kind === 'item' && typeof frame.value === 'object' && frame.value !== null) return frame.value
  throw new InvalidInputError('The body of this call must be entries, each file followed by its content.')
}
