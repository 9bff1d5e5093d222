import { resolve } from 'node:path'
import { setFlagsFromString } from 'node:v8'
import { InvalidArgumentError, type Command } from 'commander'
import { messageOf } from '../../errors.ts'
import {
  DAY_MS,
  DEFAULT_REPLICAS,
  DEFAULT_TRASH_MS,
  LEAST_BANDWIDTH_BYTES_PER_SECOND,
  LEAST_CAPACITY_BYTES,
  MAX_REPLICAS,
  RESTORE_MS,
} from '../../limits.ts'
import {
  parseDurationMs,
  parseHttpAddress,
  parseNonEmpty,
  parseRate,
  parseSizeBytes,
  parseWholeNumber,
} from '../arguments.ts'
import type { Context } from '../context.ts'
import type { StartFlags } from '../run-node.ts'

export function startCommand(program: Command, context: Context): void {
  program
    .command('start')
    .summary('run a node: found, join or resume a ring')
    .description(
      'Runs a node in the foreground, and prints a line that begins "ready" once it serves. On a new data folder it ' +
        'founds a ring, or joins one with --join. Flags are remembered and new ones override them, so a restart ' +
        'needs none. Ctrl-C stops it.',
    )
    .option('--join <invite>', 'join the ring of this invite, from "ringstore invite"')
    .option('--bootstrap <multiaddr>', 'also look for members here; can be repeated', collect)
    .option(
      '--listen <multiaddr>',
      'listen here; can be repeated; port 0 picks a free port and keeps it (default: TCP and WebSockets, on every interface)',
      collect,
    )
    .option('--announce <multiaddr>', 'give others this address instead; can be repeated', collect)
    .option('--lan', 'look for members on the local network by mDNS, and answer those that look')
    .option('--no-lan', 'stop doing that')
    .option(
      '--stun <host:port>',
      "use this STUN server for WebRTC, in place of the ring's own; can be repeated",
      collect,
    )
    .option('--tls-cert <file>', 'serve WebSockets as wss, with this PEM certificate chain', parsePath)
    .option('--tls-key <file>', "the certificate's PEM private key", parsePath)
    .option('--http <host:port>', 'the loopback address of the control API (default: 127.0.0.1:0)', parseHttpAddress)
    .option(
      '--replicas <n>',
      `how many copies the ring keeps; fixed at founding (default: ${DEFAULT_REPLICAS})`,
      parseWholeNumber(1, MAX_REPLICAS),
    )
    .option(
      '--repair-delay <duration>',
      "how long a host may be silent before its copies are made again, such as 90s (default: the ring's, at first 5m)",
      parseDurationMs,
    )
    .option(
      '--trash <duration>',
      `how long this host keeps what has been removed, up to ${RESTORE_MS / DAY_MS}d (default: ${DEFAULT_TRASH_MS / DAY_MS}d)`,
      parseTrashMs,
    )
    .option(
      '--capacity <size>',
      'the most that this host stores, such as 500GB; its share of the ring follows it (default: unlimited)',
      parseSizeBytes(LEAST_CAPACITY_BYTES),
    )
    .option(
      '--bandwidth <rate>',
      'the most that repair and sync use in each direction, such as 5MB/s or 40Mbit/s (default: unlimited)',
      parseRate(LEAST_BANDWIDTH_BYTES_PER_SECOND),
    )
    .action(async (flags: StartFlags, command: Command) => {
      const fault = await faultIn(flags)
      if (fault !== undefined) command.error(`error: ${fault}`)
      keepHeapSmall()
      // libp2p takes longer to load than the other commands take to run, so only this one loads it.
      const { runNode } = await import('../run-node.ts')
      await runNode(context, flags)
    })
}

/**
 * A transfer makes buffers that die young, and little else. Left alone, V8 lets them pile up to over 200 MiB, and then
 * marks the whole heap for every few MiB sent. These have it free them early in cheap minor collections instead.
 * Unlike the heap's size limits, they can be set once the process is running.
 */
function keepHeapSmall(): void {
  setFlagsFromString('--semi-space-growth-factor=1')
  setFlagsFromString('--minor-gc-task-trigger=10')
  setFlagsFromString('--no-parallel-scavenge')
  setFlagsFromString('--heap-growing-percent=100')
}

function parseTrashMs(text: string): number {
  const trashMs = parseDurationMs(text)
  if (trashMs > RESTORE_MS) throw new InvalidArgumentError(`It may be ${RESTORE_MS / DAY_MS}d at most.`)
  return trashMs
}

/** The path is remembered, and the next start may be in another folder. */
function parsePath(text: string): string {
  return resolve(parseNonEmpty(text))
}

function collect(value: string, earlier: string[] = []): string[] {
  return [...earlier, value.trim()]
}

/** Commander's own report of a bad argument would repeat it, and an invite is a secret. */
async function faultIn(flags: StartFlags): Promise<string | undefined> {
  const { parseInvite } = await import('../../access/invite.ts')
  const { multiaddr } = await import('@multiformats/multiaddr')
  try {
    if (flags.join !== undefined) parseInvite(flags.join)
  } catch (error) {
    return messageOf(error)
  }
  for (const flag of ['bootstrap', 'listen', 'announce'] as const) {
    for (const address of flags[flag] ?? []) {
      try {
        if (multiaddr(address).getComponents().length === 0) throw new Error('it is empty')
      } catch (error) {
        return `--${flag} ${JSON.stringify(address)} is not a multiaddr such as /ip4/127.0.0.1/tcp/4001: ${messageOf(error)}.`
      }
    }
  }
  return undefined
}
