import { join } from 'node:path'
import PQueue from 'p-queue'
import { InvalidInputError, NotFoundError, QuotaExceededError } from '../errors.ts'
import { readIfPresent, removePrivate, writePrivateJson } from '../private-files.ts'
import type { Exchange } from '../web/exchange.ts'
import { isLimited, keyIn, newCredentials, type AccessKey, type KeyLimits } from './access-key.ts'
import { MAX_LIMITED_KEYS } from './limits.ts'

const MAIN_FILE = 'credentials.json'
/** Limited keys have a file of their own, so that an older version cannot take one for the main key. */
const LIMITED_FILE = 'limited-keys.json'

/**
 * A node's S3 and WebDAV keys: a main one that opens all volumes, and any that are limited. They are read at first use,
 * by which time the node must hold its data folder. A change is on the disk before its call returns.
 */
export class AccessKeys {
  /** Mounts show this in place of a key, so revoking keys leaves them alone. It lasts until the node stops. */
  readonly mountKey: AccessKey = newCredentials()
  private readonly main: KeyFile
  private readonly limited: KeyFile
  private readonly changes = new PQueue({ concurrency: 1 })
  private readonly serving = new Map<Exchange, AccessKey>()

  constructor(dataDir: string) {
    this.main = new KeyFile(
      join(dataDir, MAIN_FILE),
      'one',
      `The node's ${MAIN_FILE} is damaged. "ringstore s3 credentials --rotate" makes new ones.`,
    )
    this.limited = new KeyFile(
      join(dataDir, LIMITED_FILE),
      'list',
      `The node's ${LIMITED_FILE} is damaged. Delete it from the data folder, and make those keys again.`,
    )
  }

  /** The main key, which is made if there is none. */
  get(): Promise<AccessKey> {
    return this.change(async () => (await this.main.read())[0] ?? this.saveMain(newCredentials()))
  }

  /** Puts a new main key in place of the old. */
  rotate(): Promise<AccessKey> {
    return this.change(() => this.saveMain(newCredentials()))
  }

  add(limits: KeyLimits): Promise<AccessKey> {
    return this.change(() => this.saveLimited({ ...newCredentials(), ...limits }))
  }

  /** Takes a key of another node, as JSON. A limited key keeps its limits. */
  async adopt(json: string): Promise<AccessKey> {
    const key = keyIn(parsed(json))
    if (key === undefined)
      throw new InvalidInputError('Those are not credentials. Give what "ringstore s3 credentials --json" prints.')
    return this.change(async () => {
      const others = await (isLimited(key) ? this.main : this.limited).read()
      if (others.some(({ accessKeyId }) => accessKeyId === key.accessKeyId))
        throw new InvalidInputError(`This node has the key ${key.accessKeyId} with other limits. Revoke that first.`)
      return isLimited(key) ? this.saveLimited(key) : this.saveMain(key)
    })
  }

  /** The main key first, and then the rest as they were made. */
  async list(): Promise<AccessKey[]> {
    return [...(await this.main.read()), ...(await this.limited.read())]
  }

  revoke(id: string): Promise<AccessKey> {
    return this.change(async () => {
      for (const file of [this.main, this.limited]) {
        const keys = await file.read()
        const key = keys.find(({ accessKeyId }) => accessKeyId.toLowerCase() === id.trim().toLowerCase())
        if (key === undefined) continue
        await file.write(keys.filter((other) => other !== key))
        return key
      }
      // The id is not repeated, as it may be a secret that was pasted by mistake.
      throw new NotFoundError('This node has no key with that id. "ringstore s3 keys" lists them.')
    })
  }

  /** Finds the key that a request shows. If that key is revoked before the request is over, the request is broken off. */
  async admit(exchange: Exchange, isShown: (key: AccessKey) => boolean): Promise<AccessKey | undefined> {
    const key = (await this.main.read()).find(isShown) ?? (await this.limited.read()).find(isShown)
    if (key === undefined || !this.isInForce(key)) return undefined
    exchange.signal.throwIfAborted()
    this.serving.set(exchange, key)
    exchange.signal.addEventListener('abort', () => this.serving.delete(exchange))
    return key
  }

  private isInForce(key: AccessKey): boolean {
    return this.main.has(key) || this.limited.has(key)
  }

  private change(work: () => Promise<AccessKey>): Promise<AccessKey> {
    return this.changes.add(async () => {
      const result = await work()
      for (const [exchange, key] of this.serving) if (!this.isInForce(key)) exchange.response.destroy()
      return result
    })
  }

  private async saveMain(key: AccessKey): Promise<AccessKey> {
    await this.main.write([key])
    return key
  }

  private async saveLimited(given: AccessKey): Promise<AccessKey> {
    const key = { ...given, createdAtMs: given.createdAtMs ?? Date.now() }
    const others = (await this.limited.read()).filter(({ accessKeyId }) => accessKeyId !== key.accessKeyId)
    if (others.length >= MAX_LIMITED_KEYS)
      throw new QuotaExceededError(
        `This node has ${MAX_LIMITED_KEYS} limited keys, which is the limit. "ringstore s3 revoke" ends one.`,
      )
    await this.limited.write([...others, key])
    return key
  }
}

/** A file of keys, and what it is known to hold. */
class KeyFile {
  private keys: AccessKey[] | undefined

  constructor(
    private readonly path: string,
    private readonly holds: 'one' | 'list',
    private readonly ifDamaged: string,
  ) {}

  has(key: AccessKey): boolean {
    return this.keys?.includes(key) ?? false
  }

  async read(): Promise<AccessKey[]> {
    if (this.keys !== undefined) return this.keys
    const text = await readIfPresent(this.path)
    // A write may have finished meanwhile, and the text would then bring back a key that it revoked.
    return (this.keys ??= text === undefined ? [] : this.keysIn(parsed(text)))
  }

  async write(keys: AccessKey[]): Promise<void> {
    if (keys.length === 0) await removePrivate(this.path)
    else await writePrivateJson(this.path, this.holds === 'one' ? keys[0] : keys)
    this.keys = keys
  }

  private keysIn(value: unknown): AccessKey[] {
    const keys = (this.holds === 'list' && Array.isArray(value) ? value : [value]).map(keyIn)
    const belongs = (key: AccessKey | undefined): key is AccessKey =>
      key !== undefined && isLimited(key) === (this.holds === 'list')
    if (keys.every(belongs)) return keys
    throw new Error(this.ifDamaged)
  }
}

function parsed(json: string): unknown {
  try {
    return JSON.parse(json)
  } catch {
    return undefined
  }
}
