import { InvalidArgumentError } from 'commander'
import {
  DAY_MS,
  DEFAULT_REPLICAS,
  DEFAULT_TRASH_MS,
  LEAST_BANDWIDTH_BYTES_PER_SECOND,
  LEAST_CAPACITY_BYTES,
  MAX_REPLICAS,
  RESTORE_MS,
  WRITE_QUORUM,
} from '../../limits.ts'
import {
  parseDurationMs,
  parseHttpAddress,
  parseListenAddress,
  parseNonEmpty,
  parseQuota,
  parseRate,
  parseSizeBytes,
  parseSwitch,
  parseWholeNumber,
} from '../arguments.ts'

/** The headings of `start --help`, in order. What a beginner needs comes first. */
export const HELP_GROUPS = {
  basics: 'Options:',
  storage: 'Copies and repair:',
  network: 'Reaching other nodes:',
  gateways: 'S3, WebDAV, websites and the control API:',
  service: 'Under a service manager:',
  open: 'Advanced, for a ring that anyone may join:',
}

export interface StartOption {
  group: keyof typeof HELP_GROUPS
  /** How `--help` shows its value. A switch has none. */
  value?: string
  help: string
  parse(text: string): unknown
  /** It can be repeated. */
  many?: true
  /** The node remembers it by itself. */
  once?: true
  /** It is made absolute, as the next start may be in another folder. */
  path?: true
}

const trimmed = (text: string): string => text.trim()

/** Each is a flag, a variable of the environment and a key of the config file. */
export const START_OPTIONS = {
  join: {
    group: 'basics',
    value: 'invite',
    help: 'join the ring of this invite, from "ringstore invite"',
    parse: trimmed,
    once: true,
  },
  config: {
    group: 'basics',
    value: 'file',
    help: 'take options from this YAML or JSON file',
    parse: parseNonEmpty,
    path: true,
  },
  name: {
    group: 'network',
    value: 'name',
    help: "what people call this node (default: the machine's name, or none in an open ring)",
    parse: parseNonEmpty,
  },
  bootstrap: { group: 'network', value: 'multiaddr', help: 'also look for members here', parse: trimmed, many: true },
  listen: {
    group: 'network',
    value: 'multiaddr',
    help: 'listen here; port 0 picks a free port and keeps it (default: TCP and WebSockets, on every interface)',
    parse: trimmed,
    many: true,
  },
  announce: {
    group: 'network',
    value: 'multiaddr',
    help: 'give others this address instead',
    parse: trimmed,
    many: true,
  },
  lan: {
    group: 'network',
    help: 'look for members on the local network by mDNS, and answer those that look',
    parse: parseSwitch,
  },
  stun: {
    group: 'network',
    value: 'host:port',
    help: "use this STUN server for WebRTC, in place of the ring's own",
    parse: trimmed,
    many: true,
  },
  tlsCert: {
    group: 'network',
    value: 'file',
    help: 'serve WebSockets as wss, with this PEM certificate chain',
    parse: parseNonEmpty,
    path: true,
  },
  tlsKey: {
    group: 'network',
    value: 'file',
    help: "the certificate's PEM private key",
    parse: parseNonEmpty,
    path: true,
  },
  http: {
    group: 'gateways',
    value: 'host:port',
    help: 'the loopback address of the control API (default: 127.0.0.1:0)',
    parse: parseHttpAddress,
  },
  s3: {
    group: 'gateways',
    value: 'host:port',
    help: 'serve S3 here (default: 127.0.0.1:0)',
    parse: parseListenAddress,
  },
  webdav: {
    group: 'gateways',
    value: 'host:port',
    help: 'serve WebDAV here (default: 127.0.0.1:0)',
    parse: parseListenAddress,
  },
  public: {
    group: 'gateways',
    value: 'host:port',
    help: 'serve your public volumes here as websites, to anyone and under any name (default: only to this machine)',
    parse: parseListenAddress,
  },
  minCopies: {
    group: 'gateways',
    value: 'n',
    help: `how many hosts must flush a write that comes over S3 or WebDAV (default: ${WRITE_QUORUM}, or 1 in a ring of one)`,
    parse: parseWholeNumber(1, MAX_REPLICAS),
  },
  allowStale: {
    group: 'gateways',
    help: 'have S3, WebDAV and sites serve the last state in reach when too few hosts answer to prove it current',
    parse: parseSwitch,
  },
  resume: {
    group: 'service',
    help: 'fail, and found no ring, if the data folder is missing or belongs to none',
    parse: parseSwitch,
    once: true,
  },
  replicas: {
    group: 'storage',
    value: 'n',
    help: `how many copies a new ring keeps (default: ${DEFAULT_REPLICAS})`,
    parse: parseWholeNumber(1, MAX_REPLICAS),
    once: true,
  },
  open: {
    group: 'open',
    help: 'found a ring that anyone may join, in which data lives on a lease; fixed at founding',
    parse: parseSwitch,
    once: true,
  },
  addressQuota: {
    group: 'open',
    value: 'size',
    help: 'what one IP address may store in an open ring; fixed at founding (default: 1GB)',
    parse: parseQuota,
    once: true,
  },
  zone: {
    group: 'storage',
    value: 'name',
    help: 'the name that hosts which could fail together share; copies are spread over zones',
    parse: parseNonEmpty,
  },
  repairDelay: {
    group: 'storage',
    value: 'duration',
    help: "how long a host may be silent before its copies are made again, such as 90s (default: the ring's, at first 5m)",
    parse: parseDurationMs,
  },
  trash: {
    group: 'storage',
    value: 'duration',
    help: `how long this host keeps what has been removed, up to ${RESTORE_MS / DAY_MS}d (default: ${DEFAULT_TRASH_MS / DAY_MS}d)`,
    parse: parseTrashMs,
  },
  capacity: {
    group: 'basics',
    value: 'size',
    help: 'the most that this host stores, such as 500GB; its share of the ring follows it (default: it stops when the disk has a tenth left, or 2 GiB if that is less)',
    parse: parseSizeBytes(LEAST_CAPACITY_BYTES),
  },
  bandwidth: {
    group: 'storage',
    value: 'rate',
    help: 'the most that repair and sync use in each direction, such as 5MB/s or 40Mbit/s (default: unlimited)',
    parse: parseRate(LEAST_BANDWIDTH_BYTES_PER_SECOND),
  },
} as const satisfies Record<string, StartOption>

export type OptionName = keyof typeof START_OPTIONS
export const OPTIONS = Object.entries(START_OPTIONS) as [OptionName, StartOption][]

/** Options as they were typed. */
export type Texts = Partial<Record<OptionName, string[]>>

export type Settings = {
  [Name in OptionName]?: (typeof START_OPTIONS)[Name] extends { many: true } ? Parsed<Name>[] : Parsed<Name>
}
type Parsed<Name extends OptionName> = ReturnType<(typeof START_OPTIONS)[Name]['parse']>

/** `repairDelay` is `repair-delay`. */
export function flagOf(name: OptionName): string {
  return name.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`)
}

/** The option that a key stands for, in whatever case and with whatever between its words. */
export function optionNamed(key: string): OptionName | undefined {
  const bare = key.replace(/[-_\s]/g, '').toLowerCase()
  return OPTIONS.find(([name]) => name.toLowerCase() === bare)?.[0]
}

function parseTrashMs(text: string): number {
  const trashMs = parseDurationMs(text)
  if (trashMs > RESTORE_MS) throw new InvalidArgumentError(`It may be ${RESTORE_MS / DAY_MS}d at most.`)
  return trashMs
}
