import { InvalidInputError, TooLargeError } from '../../errors.ts'
import type { RecordReceipt, RecordState, RecordVersion } from '../../index.ts'
import { MAX_VALUE_BYTES } from '../../limits.ts'
import { numberParam, requiredParam, spaceOf, writeOptions, type Call } from '../call.ts'
import type { Frame } from '../frames.ts'

/** A state can outgrow a frame, so it goes as its versions, with values in base64, and then its end. An absent key has no context. */
export type StatePart = { version: RecordVersion<string> } | { end: { context?: string; stale?: boolean } }

/** A list begins by saying whether its keys come in order. */
export type ListPart = { sorted: boolean } | { key: string; versions: number; sizeBytes: number }

export async function recordGet(call: Call<StatePart>): Promise<void> {
  const { records } = await spaceOf(call)
  await sendState(call, await records.get(requiredParam(call, 'key'), { signal: call.signal }))
}

export async function recordWatch(call: Call<StatePart>): Promise<void> {
  const { records } = await spaceOf(call)
  for await (const state of records.watch(requiredParam(call, 'key'), { signal: call.signal }))
    await sendState(call, state)
}

export async function recordPut(call: Call): Promise<RecordReceipt> {
  const { records } = await spaceOf(call)
  return records.put(requiredParam(call, 'key'), await valueIn(call.body), {
    ...writeOptions(call),
    ...contextIn(call),
    ttlMs: numberParam(call, 'ttlMs'),
  })
}

export async function recordDelete(call: Call): Promise<RecordReceipt> {
  const { records } = await spaceOf(call)
  return records.delete(requiredParam(call, 'key'), { ...writeOptions(call), ...contextIn(call) })
}

export async function recordList(call: Call<ListPart>): Promise<void> {
  const space = await spaceOf(call)
  const prefix = call.params.get('prefix') ?? ''
  await call.send({ sorted: !('public' in space) || space.public })
  for await (const { key, value, versions } of space.records.list({ prefix, signal: call.signal })) {
    await call.send({ key, versions: versions.length, sizeBytes: value.length })
  }
}

/** With no context the option has to be left out, since `undefined` would say that the writer found the key absent. */
function contextIn({ params }: Call): { context?: string } {
  const context = params.get('context')
  return context === null ? {} : { context }
}

async function sendState(call: Call<StatePart>, state: RecordState | undefined): Promise<void> {
  for (const version of state?.versions ?? []) {
    await call.send({ version: { ...version, value: Buffer.from(version.value).toString('base64') } })
  }
  await call.send({ end: { context: state?.context, stale: state?.stale } })
}

async function valueIn(body: AsyncIterable<Frame>): Promise<Uint8Array> {
  const chunks: Uint8Array[] = []
  let sizeBytes = 0
  for await (const frame of body) {
    if (frame.kind !== 'bytes') throw new InvalidInputError("The body of a put must be the value's bytes.")
    sizeBytes += frame.bytes.length
    if (sizeBytes > MAX_VALUE_BYTES) {
      throw new TooLargeError(
        `A value may have ${MAX_VALUE_BYTES} bytes, and this one has more. Store it with "ringstore add", and put its CID.`,
      )
    }
    chunks.push(frame.bytes)
  }
  return Buffer.concat(chunks)
}
