/** An object that differs from another only in the given properties. */
export function amended<T extends object>(base: T, changes: Partial<T>): T {
  return new Proxy(base, {
    get: (target, name): unknown => Reflect.get(name in changes ? changes : target, name),
  })
}
