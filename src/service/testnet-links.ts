import type { ConnectionGater, Libp2p, PeerId } from '@libp2p/interface'

/** Says which nodes of a testnet can reach each other, and holds their libp2p nodes to that. */
export class Links {
  /** By peer id. It is empty unless there is a partition. A peer that is not the testnet's can reach every side. */
  private sides = new Map<string, number>()
  private readonly unplugged = new Set<string>()

  sideOf(peerId: PeerId): number | undefined {
    return this.sides.get(peerId.toString())
  }

  /** Replaces the partition. With no sides, there is none. */
  split(sides: PeerId[][]): void {
    this.sides = new Map(sides.flatMap((peerIds, side) => peerIds.map((peerId) => [peerId.toString(), side] as const)))
  }

  /** Puts a new node on the side of the member that invites it. */
  placeBeside(newcomer: PeerId, member: PeerId): void {
    const side = this.sideOf(member)
    if (side !== undefined) this.sides.set(newcomer.toString(), side)
  }

  /** Cuts a node off from every peer, whether or not that is the testnet's. */
  unplug(peerId: PeerId): void {
    this.unplugged.add(peerId.toString())
  }

  plugIn(peerId: PeerId): void {
    this.unplugged.delete(peerId.toString())
  }

  /**
   * A gater that refuses connections across a cut. It checks as soon as the peer is known, and again at the last step,
   * because a cut may come during the handshake.
   */
  gaterOf(self: PeerId): ConnectionGater {
    const denies = (peerId: PeerId): boolean => this.isCut(self, peerId)
    return {
      denyDialPeer: denies,
      denyInboundEncryptedConnection: denies,
      denyOutboundEncryptedConnection: denies,
      denyInboundUpgradedConnection: denies,
      denyOutboundUpgradedConnection: denies,
    }
  }

  /** A gater stops only new connections. This ends a node's open ones that cross a cut, with no goodbye. */
  enforceOn(libp2p: Libp2p): void {
    for (const connection of libp2p.getConnections()) {
      if (this.isCut(libp2p.peerId, connection.remotePeer)) connection.abort(new Error('The testnet has cut this link'))
    }
  }

  private isCut(one: PeerId, other: PeerId): boolean {
    if (this.unplugged.has(one.toString()) || this.unplugged.has(other.toString())) return true
    const [here, there] = [this.sideOf(one), this.sideOf(other)]
    return here !== undefined && there !== undefined && here !== there
  }
}
