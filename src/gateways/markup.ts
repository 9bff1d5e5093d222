import { TEXT_PIECE_CHARS } from './limits.ts'

/** HTML or XML. Every other string that goes into an element is text, and is escaped. */
export class Markup {
  constructor(readonly source: string) {}
}

export type Child = Markup | string | number | boolean | undefined | Child[]

export const XML_HEAD = '<?xml version="1.0" encoding="UTF-8"?>\n'
export const XML_TYPE = { 'content-type': 'application/xml; charset=utf-8' }

const ENTITIES: Record<string, string> = { '&': '&amp;', '<': '&lt;', '>': '&gt;', '"': '&quot;' }

export function element(name: string, attributes: Record<string, string>, ...children: Child[]): Markup {
  const pairs = Object.entries(attributes).map(([attribute, value]) => ` ${attribute}="${escaped(value)}"`)
  return new Markup(`<${name}${pairs.join('')}>${sourceOf(children)}</${name}>`)
}

export function tag(name: string, ...children: Child[]): Markup {
  return element(name, {}, children)
}

/** An element for each field that has a value. */
export function fields(values: Record<string, Child>): Markup[] {
  return Object.entries(values).flatMap(([name, value]) => (value === undefined ? [] : tag(name, value)))
}

export function sourceOf(child: Child): string {
  if (Array.isArray(child)) return child.map(sourceOf).join('')
  return child instanceof Markup ? child.source : escaped(String(child ?? ''))
}

/** A document of any length. Nothing is given until the first piece is full, so an early failure can still be answered. */
export async function* documentOf(
  head: string,
  body: AsyncIterable<Child> | Iterable<Child>,
  tail: string,
): AsyncGenerator<Uint8Array> {
  let text = head
  for await (const child of body) {
    text += sourceOf(child)
    if (text.length < TEXT_PIECE_CHARS) continue
    yield Buffer.from(text)
    text = ''
  }
  yield Buffer.from(text + tail)
}

/** A parser would turn a bare line break or tab into something else. */
function escaped(text: string): string {
  return text.replace(
    /[&<>"\u2028]|\p{Cc}/gu,
    (character) => ENTITIES[character] ?? `&#x${character.charCodeAt(0).toString(16)};`,
  )
}
