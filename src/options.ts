import { InvalidInputError } from './errors.ts'

/** For each call: which argument has its options, and their names besides `signal`. One that gives no promise is `direct`. */
export type Signatures<Api> = { [Call in keyof Api]-?: [index: number, names: string, direct?: 'direct'] }

/** The text 'false' would count as true, and so make a space public or share a write token. Neither can be undone. */
const SWITCHES = new Set(
  'public write open found store lan contentRouting webSockets ended everyHolder askFirst reverse recursive force withFileTypes ifEmpty allowStale'.split(
    ' ',
  ),
)
const LISTS = new Set(['listen', 'announce', 'bootstrap', 'stun'])

/**
 * JavaScript would pass over a misspelt or misplaced option in silence, and `invite('writer')` would invite a member.
 * Options that are set to `undefined` are let through.
 */
export function checkOptions(call: string, options: unknown, names = ''): void {
  if (options === undefined) return
  const known = `${names} signal`.trim().split(' ')
  if (typeof options !== 'object' || options === null || Symbol.iterator in options || options instanceof AbortSignal) {
    throw new InvalidInputError(`The options of ${call} go in an object: { ${known.join(', ')} }.`)
  }
  for (const [name, value] of Object.entries(options)) {
    if (value === undefined) continue
    if (!known.includes(name))
      throw new InvalidInputError(`${call} has no option "${name}". It has ${known.join(', ')}.`)
    if (SWITCHES.has(name) && typeof value !== 'boolean')
      throw new InvalidInputError(`The option "${name}" of ${call} is true or false, and not a ${typeof value}.`)
    if (LISTS.has(name) && !Array.isArray(value))
      throw new InvalidInputError(`The option "${name}" of ${call} is an array.`)
  }
}

/** The listed calls of an API, each checking its options first. */
export function guarded<Api extends object>(name: string, api: Api, signatures: Signatures<Api>): Api {
  const calls = Object.entries(signatures as Record<string, [number, string, 'direct'?]>)
  return Object.fromEntries(
    calls.map(([call, [index, names, direct]]) => {
      const checked = (...args: unknown[]): unknown => {
        checkOptions(`${name}.${call}`, args[index], names)
        return (api as Record<string, (...given: unknown[]) => unknown>)[call]!(...args)
      }
      return [call, direct ? checked : async (...args: unknown[]) => checked(...args)]
    }),
  ) as Api
}
