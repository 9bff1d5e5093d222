/** Such as `1 file` or `2,000 files`. */
export function counted(count: number, one: string, many = `${one}s`): string {
  return `${count.toLocaleString('en-US')} ${count === 1 ? one : many}`
}

/** A host for people to read, as `laptop (12D3…k4Hd)`. A name proves nothing, so the peer id is always there. */
export function hostLabel(
  { host, name }: { host: string; name?: string | undefined },
  peerId: 'short' | 'full' = 'short',
): string {
  const id = peerId === 'full' ? host : `${host.slice(0, 4)}…${host.slice(-4)}`
  return name === undefined ? id : `${name} (${id})`
}
