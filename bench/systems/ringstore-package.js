import { createRequire } from 'node:module'
import { pathToFileURL } from 'node:url'

const checkout = createRequire(new URL('../../package.json', import.meta.url))

/** Imports one of the built package's public entry points, by the name that its users write. */
export function importBuilt(name) {
  return import(pathToFileURL(checkout.resolve(name)).href)
}
