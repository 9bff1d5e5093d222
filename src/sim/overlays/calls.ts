import { NotAuthorizedError, RingstoreError } from '../../errors.ts'
import type { Caller, Handler, Method, Rpc } from '../../net/rpc.ts'
import type { Member, MemberRecords } from '../../ring/member.ts'

/** An overlay host's only way to reach the others: it makes calls, and opens the member records that they carry. */
export class Calls {
  private readonly handlers = new Map<object, Handler<unknown, unknown>>()

  constructor(
    private readonly rpc: Rpc,
    private readonly memberRecords: Pick<MemberRecords, 'open'>,
    readonly self: Member,
  ) {}

  handle<Request, Reply>(method: Method<Request, Reply>, handler: Handler<Request, Reply>): void {
    this.handlers.set(method, handler as Handler<unknown, unknown>)
    this.rpc.handle(method, handler)
  }

  /** Calls a host, which may be this one. */
  call<Request, Reply>(to: Member, method: Method<Request, Reply>, request: Request): Promise<Reply> {
    if (to.host !== this.self.host) return this.rpc.call(to, method, request)
    return this.handlers.get(method)!(request, { host: to.host, role: 'member' }) as Promise<Reply>
  }

  /** Like `call`, but gives `undefined` if the host is silent or refuses. */
  attempt<Request, Reply>(to: Member, method: Method<Request, Reply>, request: Request): Promise<Reply | undefined> {
    return this.call(to, method, request).catch(ignoreNetworkFailure)
  }

  open(records: Uint8Array[]): Promise<Member[]> {
    return this.memberRecords.open(records)
  }

  /** Opens a member record, and refuses it unless it is the caller's own. */
  async openOwn(record: Uint8Array, { host }: Pick<Caller, 'host'>): Promise<Member> {
    const [member] = await this.open([record])
    if (member?.host === host) return member
    throw new NotAuthorizedError('A host can speak only for itself.')
  }
}

/** Swallows the failures that any network has, and no others. */
export function ignoreNetworkFailure(error: unknown): undefined {
  if (error instanceof RingstoreError) return undefined
  throw error
}
