import { KEEP_ALIVE, type PeerStore } from '@libp2p/interface'
import { peerIdFromString } from '@libp2p/peer-id'
import type { Host } from '../ring/member.ts'
import { KeyedQueue } from '../time/keyed-queue.ts'

/**
 * With too many connections, libp2p closes those of the lowest tag value first. This is above most other services'
 * values.
 */
const TAG_VALUE = 60

/** Tags the hosts that this one stabilizes with, so that libp2p keeps their connections. */
export class KeepAlive {
  private tagged = new Set<Host>()
  private readonly queue = new KeyedQueue()
  private readonly tag: string

  constructor(
    private readonly peerStore: Pick<PeerStore, 'merge'>,
    ringName: string,
  ) {
    this.tag = `${KEEP_ALIVE}-ringstore-${ringName}`
  }

  set(hosts: Host[]): Promise<void> {
    return this.queue.run('tags', async () => {
      const [before, wanted] = [this.tagged, new Set(hosts)]
      this.tagged = wanted
      for (const host of new Set([...before, ...wanted])) {
        if (before.has(host) && wanted.has(host)) continue
        const tags = { [this.tag]: wanted.has(host) ? { value: TAG_VALUE } : undefined }
        await this.peerStore.merge(peerIdFromString(host), { tags })
      }
    })
  }
}
