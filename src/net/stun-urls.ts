import { InvalidInputError } from '../errors.ts'
import { MAX_STUN_SERVERS } from '../limits.ts'

/** Reads the STUN servers that a user gave, as URLs. */
export function parseStunServers(servers: string[] = []): string[] {
  if (!Array.isArray(servers) || servers.length > MAX_STUN_SERVERS) {
    throw new InvalidInputError(`Give a list of at most ${MAX_STUN_SERVERS} STUN servers.`)
  }
  return servers.map((text) => {
    const [, host, port = '3478'] = /^(?:stun:)?([\w.-]+|\[[\da-f:]+\])(?::(\d+))?$/i.exec(String(text).trim()) ?? []
    if (host !== undefined && Number(port) >= 1 && Number(port) <= 65_535) return `stun:${host}:${port}`
    throw new InvalidInputError(`${JSON.stringify(text)} is not a STUN server such as stun.example.org:3478.`)
  })
}
