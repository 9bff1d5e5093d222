import { isIPv4 } from 'node:net'

/** Takes a host as a URL has it, with brackets round an IPv6 address. */
export function isLoopback(hostname: string): boolean {
  return hostname === 'localhost' || hostname === '[::1]' || (isIPv4(hostname) && hostname.startsWith('127.'))
}
