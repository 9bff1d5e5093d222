import { publicKeyFromRaw } from '@libp2p/crypto/keys'
import { checkNotExpired, openGrant, type Role } from '../access/grant.ts'
import { parseInvite } from '../access/invite.ts'
import { MAX_ADDRESSES } from '../limits.ts'
import { decodeAddresses } from '../net/addresses.ts'

/** Says what an invite offers and where, and contacts nobody. It fails if the invite is malformed, forged or expired. */
export async function inspectInvite(text: string): Promise<{ role: Role; addresses: string[] }> {
  const { ring, grant, addresses } = parseInvite(text)
  const pass = await openGrant(publicKeyFromRaw(ring), grant)
  checkNotExpired(pass, Date.now())
  return { role: pass.role, addresses: decodeAddresses(addresses.slice(0, 2 * MAX_ADDRESSES)).map(String) }
}
