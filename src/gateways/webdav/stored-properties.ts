import type { Metadata } from '../../index.ts'
import type { Child } from '../markup.ts'
import type { XmlElement } from '../xml.ts'
import { named } from './multi-status.ts'

// The properties that clients set are in an entry's metadata: under `dav:NAME NAMESPACE`, with their content as JSON.

const PREFIX = 'dav:'
const XML_NAME = /^[\p{L}_][\p{L}\p{N}\p{M}_.-]*$/u

export interface Property {
  uri: string
  name: string
  value: Child
}

export function isStoredProperty(name: string): boolean {
  return name.startsWith(PREFIX)
}

export function storedNameOf({ uri, name }: XmlElement): string {
  return `${PREFIX}${name} ${uri}`
}

export function storedValueOf({ children }: XmlElement): string {
  return JSON.stringify(children)
}

/** Whoever can write to the volume can store anything under these names, so what does not fit is left out. */
export function storedProperties(metadata: Metadata = {}): Property[] {
  return Object.entries(metadata).flatMap(([key, json]) => {
    if (!isStoredProperty(key)) return []
    const [name = '', ...uri] = key.slice(PREFIX.length).split(' ')
    try {
      return [
        { uri: uri.join(' '), name: checkedName(name), value: contentOf(JSON.parse(json) as XmlElement['children']) },
      ]
    } catch {
      return []
    }
  })
}

function contentOf(children: XmlElement['children']): Child {
  return children.map((child) =>
    typeof child === 'string'
      ? child
      : named({ uri: String(child.uri), name: checkedName(child.name) }, contentOf(child.children)),
  )
}

function checkedName(name: string): string {
  if (!XML_NAME.test(name)) throw new SyntaxError('Not the name of an element')
  return name
}
