import { once } from 'node:events'
import { connect } from 'node:net'
import { getNetConfig, isLoopback, isPrivate } from '@libp2p/utils'
import { multiaddr, type Multiaddr } from '@multiformats/multiaddr'
import { messageOf } from '../../errors.ts'
import { inspectInvite } from '../../index.ts'
import { DIAL_BACK_MS } from '../../limits.ts'
import { describeFailure, hasCode } from '../../system-errors.ts'
import type { Finding } from './finding.ts'

const REFUSED = 'refuses the connection: no node listens on that port'

/** Whether this machine could join with an invite. It opens one TCP connection to each address, and sends nothing. */
export async function examineInvite(text: string, signal: AbortSignal): Promise<Finding[]> {
  let addresses: Multiaddr[]
  try {
    addresses = (await inspectInvite(text)).addresses.map((address) => multiaddr(address))
  } catch (error) {
    return [{ level: 'problem', text: messageOf(error) }]
  }
  const remote = addresses.filter((address) => !isLoopback(address))
  const tried = remote.length > 0 ? remote : addresses
  const faults = await Promise.all(tried.map((address) => faultOf(address, signal)))
  signal.throwIfAborted()
  const findings = tried.map((address, index): Finding => ({
    level: faults[index] === undefined ? 'ok' : 'note',
    text: `${address.toString()} ${faults[index] ?? 'takes connections'}.`,
  }))
  if (faults.includes(undefined)) {
    return [
      ...findings,
      { level: 'ok', text: 'The invite is valid, and one of its addresses can be reached from here.' },
    ]
  }
  return [
    ...findings,
    {
      level: 'problem',
      text: "None of the invite's addresses can be reached from here.",
      advice:
        !faults.includes(REFUSED) && tried.every((address) => isPrivate(address))
          ? 'All are private addresses, which work only on their own network. From anywhere else, the member needs a ' +
            'public one: start it with --announce and make a new invite, or join with --bootstrap and that address.'
          : 'Check that the member is running and that its firewall lets TCP in on that port, or ask for a new invite.',
    },
  ]
}

/** What is wrong with an address, if anything. */
async function faultOf(address: Multiaddr, interrupted: AbortSignal): Promise<string | undefined> {
  if (!/^\/(ip[46]|dns[46]?)\/[^/]+\/tcp\//.test(address.toString())) return 'is not over TCP, and was not tried'
  const { host, port = 0 } = getNetConfig(address)
  const socket = connect({ host, port })
  try {
    await once(socket, 'connect', { signal: AbortSignal.any([interrupted, AbortSignal.timeout(DIAL_BACK_MS)]) })
    return undefined
  } catch (error) {
    if (hasCode(error, 'ABORT_ERR')) return 'does not answer: the machine is off, or a firewall or NAT is in the way'
    if (hasCode(error, 'ECONNREFUSED')) return REFUSED
    if (hasCode(error, 'ENETUNREACH', 'EHOSTUNREACH')) return 'is on a network to which this machine has no route'
    if (hasCode(error, 'ENOTFOUND', 'EAI_AGAIN')) return 'has a name that DNS does not resolve'
    return `cannot be reached: ${describeFailure(error)}`
  } finally {
    socket.destroy()
  }
}
