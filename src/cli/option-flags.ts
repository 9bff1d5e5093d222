// The library's messages name its options, as in `the option "announce"`. The command line shows the flag instead.

import type { Command } from 'commander'

/** The options of a node, and the flags of `start` that set them. */
const NODE_FLAGS = new Map(
  Object.entries({
    invite: '--join <invite>',
    bootstrap: '--bootstrap',
    listen: '--listen',
    announce: '--announce',
    lan: '--lan',
    stun: '--stun',
    tls: '--tls-cert and --tls-key',
    replicas: '--replicas',
    open: '--open',
    addressQuotaBytes: '--address-quota',
    zone: '--zone',
    repairDelayMs: '--repair-delay',
    trashMs: '--trash',
    capacityBytes: '--capacity',
    bandwidthBytesPerSecond: '--bandwidth',
  }),
)

/** The other options whose flags are not just their names with hyphens. */
const RENAMED_FLAGS = new Map(
  Object.entries({
    dataDir: '--data',
    w: '--min-copies',
    ttlMs: '--ttl',
    keepMs: '--keep',
    sinceMs: '--since',
    expiresInMs: '--expires',
    quotaBytes: '--quota',
    quotaEachBytes: '--quota-each',
  }),
)

/** Messages quote a user's names as JSON, which puts a backslash before each quote, so those never match. */
const OPTION_PHRASE = /(?<=^|[\s(])[Tt]he option "(\w+)"(?=[.,:;)]*(?:\s|$))/g

/** A message with each library option that it names shown as a flag. An option that has no flag here stays as it is. */
export function withFlags(message: string, command: Command | undefined): string {
  if (command === undefined) return message
  const typed = [command.args, Object.values(command.optsWithGlobals())]
    .flat(2)
    .filter((text) => typeof text === 'string')
  return message.replace(OPTION_PHRASE, (phrase, option: string, at: number) => {
    // Paths are repeated without quotes, so the phrase may be part of something that the user typed.
    const isUsers = typed.some((text) => text.includes(phrase) && message.startsWith(text, at - text.indexOf(phrase)))
    return isUsers ? phrase : (flagFor(option, command) ?? phrase)
  })
}

export function hasFlag(command: Command, flag: string): boolean {
  return flag === '--data' || command.options.some(({ long }) => long === flag)
}

function flagFor(option: string, command: Command): string | undefined {
  const ofNode = NODE_FLAGS.get(option)
  if (ofNode !== undefined) return command.name() === 'start' ? ofNode : `${ofNode} of "ringstore start"`
  const flag = RENAMED_FLAGS.get(option) ?? `--${option.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`)}`
  return hasFlag(command, flag) ? flag : undefined
}
