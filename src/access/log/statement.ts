import { InvalidInputError, NotAuthorizedError, TooLargeError } from '../../errors.ts'
import { MAX_REPLICAS } from '../../limits.ts'
import { sha256, toHex } from '../../ring/hash.ts'
import type { Host } from '../../ring/member.ts'
import { isUsersOwn, openChain, type Chain, type Signer } from '../chain.ts'
import { Signed } from '../pb/access.ts'
import * as pb from '../pb/authority.ts'
import { decoding, seal, verify } from '../signatures.ts'
import { MAX_STATEMENT_BYTES } from './limits.ts'

const KINDS = [
  'succession',
  'admission',
  'invite',
  'oldInvites',
  'appointment',
  'dismissal',
  'expulsion',
  'replicas',
  'purge',
  'unpurge',
  'revocation',
  'cutoff',
  'epoch',
  'removal',
] as const
export type StatementKind = (typeof KINDS)[number]

export type StatementBody = Partial<Omit<pb.Statement, 'signer' | 'atMs'>>

/** One signed entry of the access log. Keys and ids are hex. */
export interface Statement {
  id: string
  kind: StatementKind
  /** As it was signed, for passing on. */
  bytes: Uint8Array
  signer: Chain
  /** The signer's word. Nothing that a thief could gain by a false date may rest on it. */
  atMs: number
  keeps: ReadonlySet<string>
  body: StatementBody
  /** The device that an admission ties to its host, or the device of its own user that an expulsion is against. */
  subject: Chain | undefined
}

/** Checks the signatures in an admission that are not those of a chain. */
export interface HostProofs {
  /** This host's proof that it runs on the device of `chain`. */
  prove(chain: Uint8Array): Promise<Uint8Array>
  isHostsOwn(binding: pb.Binding): Promise<boolean>
  /** The ring key's signature of a host. */
  admit(host: Host): Promise<Uint8Array>
  isAdmitted(host: Host, ringProof: Uint8Array): Promise<boolean>
}

const NONE: ReadonlySet<string> = new Set()

export async function signStatement({ key, chain }: Signer, atMs: number, body: StatementBody): Promise<Statement> {
  const payload = pb.Statement.encode({ ...body, signer: chain.bytes, atMs: Math.floor(atMs) })
  // A copy, since the log keeps it, and an encoder's result would keep a whole pool of buffers.
  return readStatement(Uint8Array.from(await seal(key, 'statement', payload)))
}

/** Decodes a statement without checking its signature, as is right for one from this node's own disk. */
export function readStatement(bytes: Uint8Array): Statement {
  if (bytes.length > MAX_STATEMENT_BYTES)
    throw new TooLargeError(`A statement of the access log may have ${MAX_STATEMENT_BYTES} bytes.`)
  const { payload } = decoding('A statement', () => Signed.decode(bytes))
  const { signer: chain, atMs, keeps, ...body } = decoding('A statement', () => pb.Statement.decode(payload))
  const [kind, other] = KINDS.filter((each) => body[each] !== undefined)
  if (kind === undefined || other !== undefined)
    throw new InvalidInputError('A statement of the access log is of a kind that this version does not know.')
  const subjectChain = body.admission?.binding?.chain ?? body.expulsion?.ownDevice
  const [signer, subject] = [openChain(chain), subjectChain && openChain(subjectChain)]
  const statement = { id: toHex(sha256(payload)), kind, bytes, signer, atMs, body, subject }
  if (!isWellFormed(statement)) throw new InvalidInputError(`A statement of the kind "${kind}" is malformed.`)
  return { ...statement, keeps: keeps.length === 0 ? NONE : new Set(keeps.map(toHex)) }
}

function isWellFormed({ kind, signer, subject, body }: Omit<Statement, 'keeps'>): boolean {
  if (!isUsersOwn(signer)) return false
  if (subject !== undefined && (!isUsersOwn(subject) || subject.device === undefined)) return false
  if (kind === 'succession') return signer.users.length > 1
  if (kind === 'admission') return subject !== undefined
  if (kind === 'replicas') return body.replicas! >= 1 && body.replicas! <= MAX_REPLICAS
  return kind !== 'expulsion' || subject === undefined || subject.user === signer.user
}

/** Decodes and verifies a statement from another node. */
export async function openStatement(given: Uint8Array, hosts: HostProofs): Promise<Statement> {
  // A copy, since the log keeps it, and a view would keep the whole message that it came in.
  const statement = readStatement(Uint8Array.from(given))
  const { payload, signature } = Signed.decode(statement.bytes)
  const { admission } = statement.body
  const genuine =
    (await verify(statement.signer.signer, 'statement', payload, signature)) &&
    (admission === undefined ||
      ((await isGenuine(admission.binding!, hosts)) &&
        (await hosts.isAdmitted(admission.binding!.host, admission.ringProof))))
  if (genuine) return statement
  throw new NotAuthorizedError('A statement of the access log is forged.')
}

/** Both must have signed. Otherwise a member could tie another's host to its own device, and then expel that. */
export async function isGenuine(binding: pb.Binding, hosts: HostProofs): Promise<boolean> {
  const { signer } = openChain(binding.chain)
  return (await verify(signer, 'host of device', binding.host, binding.deviceProof)) && hosts.isHostsOwn(binding)
}

export function hostOf({ body }: Statement): Host {
  return body.admission!.binding!.host
}

/** The earliest first. Ties are broken alike everywhere. */
export function byDate(a: Statement, b: Statement): number {
  return a.atMs - b.atMs || (a.id < b.id ? -1 : 1)
}
