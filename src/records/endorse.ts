import type { SpaceStatus } from '../access/log/space-status.ts'
import { sign } from '../access/signatures.ts'
import { UnavailableError } from '../errors.ts'
import { readAhead } from '../time/read-ahead.ts'
import { lacksEndorsement } from './authority.ts'
import { openRecord, recordId, recordKey, recordLabel, signedBytes } from './kind.ts'
import { RecordState } from './pb/records.ts'
import type { RecordStore } from './store.ts'
import { endorsedBy } from './versions.ts'

const RECORDS_AT_ONCE = 32

/**
 * Adds the owner's signature to each version of a space whose signer has been shut out, so that it stays when that
 * signer is cut off. It fails unless it has seen every record, and every reader is sure to find the endorsements.
 */
export async function endorseAll({ dhash, author }: RecordStore, status: SpaceStatus): Promise<void> {
  const { key, chain } = author.keys.signer()

  async function endorse({ state }: { state: Uint8Array }): Promise<void> {
    const record = openRecord(state)
    const id = recordId(record.space, record.name)
    const versions = []
    for (const version of record.versions.filter((each) => lacksEndorsement(each, status))) {
      const signature = await sign(key, 'endorsement', signedBytes(id, version.claim))
      versions.push(endorsedBy(version, [{ signer: chain.bytes, signature }]))
    }
    if (versions.length === 0) return
    const entry = { state: RecordState.encode({ ...record, versions }), body: new Uint8Array(0) }
    // A thief may have filled the hosts, and must be cut off all the same.
    const { degraded } = await dhash.put(recordKey(id), entry, { overlap: 'scope', frees: true })
    if (degraded && !dhash.isAlone(recordKey(id)))
      throw new UnavailableError('Part of the ring is out of reach, so not every holder can be told what stays.')
  }

  const endorsed = readAhead(dhash.scan(recordLabel(author.keys.publicKey, new Uint8Array(0)), undefined), {
    admits: (_record, queued) => queued < RECORDS_AT_ONCE,
    load: endorse,
  })
  while ((await endorsed.next()).done !== true);
}
