import type { Ringstore } from '../index.ts'
import { CredentialsFile } from './credentials.ts'
import { MAX_GATEWAY_CONNECTIONS } from '../control/limits.ts'
import { lazily, Listener, type Handler, type HttpAddress } from '../web/listener.ts'

/** What the operator accepts while hosts are out of reach. */
export interface Leniency {
  /** How many hosts must flush a write. */
  minCopies?: number | undefined
  /** Reads give the last state in reach, if it cannot be proven to be the newest. */
  allowStale?: boolean | undefined
}

export interface GatewayHost {
  /** The node, or an error that says why there is none yet. */
  node: () => Ringstore
  credentials: CredentialsFile
  /** The operator has asked for the sites to be served under any name. */
  isPublic: boolean
  leniency?: Leniency | undefined
}

const LOADERS = {
  s3: async (host) => (await import('./s3/gateway.ts')).s3Gateway(host),
  webdav: async (host) => (await import('./webdav/gateway.ts')).webdavGateway(host),
  sites: async (host) => (await import('./sites.ts')).sitesGateway(host),
} satisfies Record<string, (host: GatewayHost) => Promise<Handler>>

export type GatewayName = keyof typeof LOADERS

/** The views of a user's volumes that other programs read. Each has a port, and so an origin, of its own. */
export class Gateways {
  readonly credentials: CredentialsFile
  readonly urls = {} as Record<GatewayName, string>
  readonly ports = {} as Record<GatewayName, number>
  private readonly host: GatewayHost
  private readonly listeners: Listener[] = []

  constructor(dataDir: string, host: Omit<GatewayHost, 'credentials'>) {
    this.credentials = new CredentialsFile(dataDir)
    this.host = { ...host, credentials: this.credentials }
  }

  async listen(name: GatewayName, address: HttpAddress): Promise<void> {
    const listener = await Listener.open(
      { ...address, maxConnections: MAX_GATEWAY_CONNECTIONS, defersContinue: true },
      lazily(() => LOADERS[name](this.host)),
    )
    this.listeners.push(listener)
    this.urls[name] = listener.url
    this.ports[name] = listener.port
  }

  async close(): Promise<void> {
    await Promise.all(this.listeners.map((listener) => listener.close()))
  }
}
