/**
 * A view of `base` in which the given properties are replaced. The patches in this folder use it to hand a libp2p
 * module altered components, while the rest of the node keeps the real ones.
 */
export function amended<T extends object>(base: T, changes: Partial<T>): T {
  return new Proxy(base, {
    get: (target, name): unknown => Reflect.get(name in changes ? changes : target, name),
  })
}
