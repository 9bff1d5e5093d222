import { randomBytes } from 'node:crypto'
import { join } from 'node:path'
import { InvalidInputError } from '../errors.ts'
import { readIfPresent, writePrivateJson } from '../private-files.ts'

/** They open all of the user's volumes, over S3 and WebDAV. */
export interface Credentials {
  accessKeyId: string
  secretAccessKey: string
}

const CREDENTIALS_FILE = 'credentials.json'

/** A node's credentials. They are made at first use, by which time the node must hold its data folder. */
export class CredentialsFile {
  private readonly path: string
  private current: Promise<Credentials> | undefined

  constructor(dataDir: string) {
    this.path = join(dataDir, CREDENTIALS_FILE)
  }

  get(): Promise<Credentials> {
    return this.current ?? this.adopt(this.load())
  }

  /** With none given, it makes new ones. */
  replace(given: unknown = newCredentials()): Promise<Credentials> {
    const credentials = credentialsIn(given)
    if (credentials === undefined)
      throw new InvalidInputError('Those are not credentials. Give what "ringstore s3 credentials --json" prints.')
    return this.adopt(Promise.allSettled([this.current]).then(() => this.save(credentials)))
  }

  private adopt(next: Promise<Credentials>): Promise<Credentials> {
    next.catch(() => {
      if (this.current === next) this.current = undefined
    })
    return (this.current = next)
  }

  private async load(): Promise<Credentials> {
    const text = await readIfPresent(this.path)
    const credentials = text === undefined ? await this.save(newCredentials()) : credentialsIn(text)
    if (credentials !== undefined) return credentials
    throw new Error(`The node's ${CREDENTIALS_FILE} is damaged. "ringstore s3 credentials --rotate" makes new ones.`)
  }

  private async save(credentials: Credentials): Promise<Credentials> {
    await writePrivateJson(this.path, credentials)
    return credentials
  }
}

function newCredentials(): Credentials {
  return {
    accessKeyId: `RS${randomBytes(9).toString('hex').toUpperCase()}`,
    secretAccessKey: randomBytes(20).toString('hex'),
  }
}

/** Takes them as JSON too. They are only letters and digits, so they are safe in a shell, a header or a config file. */
function credentialsIn(given: unknown): Credentials | undefined {
  try {
    const { accessKeyId, secretAccessKey } = (typeof given === 'string' ? JSON.parse(given) : given) as Credentials
    const fit = [accessKeyId, secretAccessKey].every(
      (text) => typeof text === 'string' && /^[a-z\d]{16,128}$/i.test(text),
    )
    return fit ? { accessKeyId, secretAccessKey } : undefined
  } catch {
    return undefined
  }
}
