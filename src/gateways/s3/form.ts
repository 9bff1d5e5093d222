import { setImmediate } from 'node:timers/promises'
import { Busboy, type BusboyInstance } from '@fastify/busboy'
import { messageOf } from '../../errors.ts'
import { S3_FORM } from '../limits.ts'
import { S3Error } from './errors.ts'

export const FORM_TYPE = /^multipart\/form-data/i

/** A `multipart/form-data` body that has been read as far as the start of its file. */
export interface Form {
  /** The fields before the file, by their names in lower case. */
  fields: Map<string, string>
  /** Without any folders. */
  filename: string
  /** Its last step fails unless the form is whole. */
  file: AsyncGenerator<Uint8Array>
}

export async function readForm(contentType: string, body: AsyncIterator<Uint8Array>): Promise<Form> {
  if (!FORM_TYPE.test(contentType))
    throw new S3Error('PreconditionFailed', 'A POST to a bucket has to be a form of the type multipart/form-data.')
  const reader = new FormReader(contentType, body)
  while (reader.filename === undefined) {
    if (reader.isOver) throw notOneFile()
    await reader.advance()
  }
  return { fields: reader.fields, filename: reader.filename, file: reader.file() }
}

/** The parser is given a chunk only when more is wanted, so nothing piles up while the volume is slow. */
class FormReader {
  readonly fields = new Map<string, string>()
  filename: string | undefined
  isOver = false
  private readonly parser: BusboyInstance
  private readonly pieces: Uint8Array[] = []
  private bytesBesideFile = 0
  private failure: S3Error | undefined

  constructor(
    contentType: string,
    private readonly body: AsyncIterator<Uint8Array>,
  ) {
    try {
      const isPartAFile = (name: string | undefined): boolean => name?.toLowerCase() === 'file'
      this.parser = new Busboy({ headers: { 'content-type': contentType }, isPartAFile })
    } catch (error) {
      throw malformed(error)
    }
    const fail = (error: unknown): void => void (this.failure ??= malformed(error))
    this.parser.on('error', fail)
    this.parser.on('field', (given: string | undefined, value: string) => {
      // As in S3, fields after the file are ignored, and those of one name are joined.
      if (this.filename !== undefined || given === undefined) return
      const name = given.toLowerCase()
      this.fields.set(name, this.fields.has(name) ? `${this.fields.get(name)},${value}` : value)
    })
    this.parser.on('file', (_, stream, filename: string | undefined) => {
      if (this.filename !== undefined) this.failure ??= notOneFile()
      this.filename ??= filename ?? ''
      stream.on('error', fail).on('data', (piece: Buffer) => {
        this.bytesBesideFile -= piece.length
        this.pieces.push(piece)
      })
    })
  }

  async *file(): AsyncGenerator<Uint8Array> {
    for (;;) {
      yield* this.pieces.splice(0)
      if (this.isOver) return
      await this.advance()
    }
  }

  async advance(): Promise<void> {
    const next = await this.body.next()
    if (next.done === true) {
      this.isOver = true
      this.parser.end()
    } else {
      this.bytesBesideFile += next.value.length
      this.parser.write(next.value)
    }
    // The parser's inner streams pass on what it has found over several ticks, and do no I/O.
    await setImmediate()
    if (this.failure !== undefined) throw this.failure
    if (this.bytesBesideFile > S3_FORM.bytes)
      throw new S3Error('MaxPostPreDataLengthExceededError', `A form may have ${S3_FORM.bytes} bytes beside its file.`)
  }
}

function notOneFile(): S3Error {
  return new S3Error('InvalidArgument', 'A form needs exactly one file, in a field that is named "file".')
}

function malformed(cause: unknown): S3Error {
  return new S3Error('MalformedPOSTRequest', `The body is not well-formed multipart/form-data: ${messageOf(cause)}.`)
}
