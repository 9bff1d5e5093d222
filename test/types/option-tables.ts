// The tables that options are checked against. This is compiled and never run.
import { checkOptions, type Signatures } from './node_modules/ringstore/dist/options.js'

interface Api {
  get(key: string, options: { codec: 'text'; signal?: AbortSignal }): Promise<string>
  get(key: string, options?: { fresh?: boolean | undefined; from?: string[] }): Promise<Uint8Array>
  keys(options?: { signal?: AbortSignal }): AsyncIterable<string>
}
type Get = Signatures<Api>['get']
type Keys = Signatures<Api>['keys']

export const get: Get = [1, { codec: 'other', fresh: 'boolean', from: 'array' }]
export const keys: Keys = [0, {}, 'direct']

// @ts-expect-error It lacks the option of one overload.
export const lacking: Get = [1, { fresh: 'boolean', from: 'array' }]
// @ts-expect-error It has one too many.
export const surplus: Get = [1, { codec: 'other', fresh: 'boolean', from: 'array', w: 'other' }]
// @ts-expect-error It has one where there are none.
export const invented: Keys = [0, { w: 'other' }, 'direct']
// @ts-expect-error A boolean has to be checked.
export const notBoolean: Get = [1, { codec: 'other', fresh: 'other', from: 'array' }]
// @ts-expect-error So has an array.
export const notArray: Get = [1, { codec: 'other', fresh: 'boolean', from: 'other' }]
// @ts-expect-error The options are another argument.
export const misplaced: Get = [0, { codec: 'other', fresh: 'boolean', from: 'array' }]
// @ts-expect-error The call gives no promise.
export const notDirect: Keys = [0, {}]
// @ts-expect-error It lacks a call.
export const partial: Signatures<Api> = { get }

export function share(options?: { write?: boolean }): void {
  checkOptions('share', options, { write: 'boolean' })
  // @ts-expect-error It needs its table.
  checkOptions('share', options)
}
