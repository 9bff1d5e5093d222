// A sealed internet of network namespaces, with real NATs. It needs Linux, root, iproute2 and nftables.
import { execFile, spawn } from 'node:child_process'
import { once } from 'node:events'
import { promisify } from 'node:util'

/** How each kind of router rewrites what leaves, and what it lets in. */
const ROUTERS = {
  // It keeps the source port, and lets in only replies.
  cone: () => ({ leaving: 'masquerade' }),
  // It picks a new port for each destination.
  symmetric: () => ({ leaving: 'masquerade fully-random' }),
  // It maps one public address to one machine, which never sees that address.
  cloud: (inside) => ({ leaving: 'masquerade', arriving: `dnat to ${inside}` }),
}

/**
 * Machines on one switch with no uplink. Each has a `launcher` for its processes, and `run`. A namespace lasts only
 * while a process is in it, and its keeper ends with this process, so even a killed run leaves nothing behind.
 */
export class Internet {
  #keepers = []
  #switch
  #ports = 0

  /** A machine with a public IPv4 and IPv6 address. */
  async publicHost() {
    const host = await this.#plugIn('203.0.113')
    const address6 = `2001:db8::${host.address.split('.')[3]}`
    await host.script(`ip address add ${address6}/64 dev wan nodad`)
    return { ...host, address6 }
  }

  /** `count` machines on a LAN behind a router of that kind. `publicAddress` is the router's. */
  async behind(kind, count = 1) {
    const router = await this.#plugIn('198.51.100')
    const lan = `10.${router.address.split('.')[3]}.0`
    const { leaving, arriving } = ROUTERS[kind](`${lan}.2`)
    const unasked = arriving === undefined ? 'iifname "wan" ct state new drop;' : ''
    await router.script(`
      ip link add lan up type bridge
      ip address add ${lan}.1/24 dev lan
      echo 1 > /proc/sys/net/ipv4/ip_forward`)
    await router.run(
      'nft',
      `table ip router {
         chain leaving { type nat hook postrouting priority srcnat; oifname "wan" ${leaving}; }
         chain arriving { type nat hook prerouting priority dstnat; ${arriving ? `iifname "wan" ${arriving};` : ''} }
         chain through { type filter hook forward priority filter; ${unasked} }
         chain own { type filter hook input priority filter; ${unasked} }
       }`,
    )
    const hosts = []
    for (let number = 2; number < 2 + count; number++) {
      const host = await this.#namespace()
      await router.script(`
        ip link add lan${number} type veth peer name eth0 netns ${host.pid}
        ip link set lan${number} master lan up`)
      await host.script(`
        ip address add ${lan}.${number}/24 dev eth0
        ip link set eth0 up
        ip route add default via ${lan}.1`)
      hosts.push({ ...host, address: `${lan}.${number}`, publicAddress: router.address })
    }
    return hosts
  }

  async close() {
    for (const { keeper } of this.#keepers) keeper.stdin.end()
    await Promise.all(this.#keepers.map(({ ended }) => ended))
  }

  async #plugIn(prefix) {
    const number = ++this.#ports
    this.#switch ??= this.#namespace().then(async (hub) => {
      await hub.script('ip link add switch up type bridge')
      return hub
    })
    const [hub, host] = await Promise.all([this.#switch, this.#namespace()])
    await hub.script(`
      ip link add port${number} type veth peer name wan netns ${host.pid}
      ip link set port${number} master switch up`)
    // As on the internet, a private address leads nowhere, and nothing says so.
    await host.script(`
      ip address add ${prefix}.${number}/24 dev wan
      ip link set wan up
      ip route replace 203.0.113.0/24 dev wan
      ip route replace 198.51.100.0/24 dev wan
      ip neighbour add ${prefix}.254 lladdr 02:00:00:00:00:01 dev wan
      ip route add 10.0.0.0/8 via ${prefix}.254`)
    return { ...host, address: `${prefix}.${number}` }
  }

  async #namespace() {
    const keeper = spawn('unshare', ['--net', 'sh', '-c', 'ip link set lo up && echo && exec cat'])
    let stderr = ''
    keeper.stderr.on('data', (text) => (stderr += text))
    const ended = once(keeper, 'close')
    // Until the keeper speaks, it may still be in the machine's own namespace.
    if (await Promise.race([ended, once(keeper.stdout, 'data').then(() => false)])) {
      throw new Error(`Cannot make a network namespace. This needs Linux, root and iproute2. ${stderr}`)
    }
    this.#keepers.push({ keeper, ended })
    const enter = ['--target', `${keeper.pid}`, '--net']
    const run = (...command) => promisify(execFile)('nsenter', [...enter, ...command])
    return { pid: keeper.pid, launcher: ['nsenter', ...enter], run, script: (text) => run('sh', '-ec', text) }
  }
}
