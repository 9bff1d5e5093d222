import { SaxesParser } from 'saxes'
import { messageOf } from '../errors.ts'
import type { Chunks } from '../web/exchange.ts'
import { HttpError } from '../web/http-error.ts'
import { MAX_XML } from './limits.ts'

export interface XmlElement {
  /** Its namespace. */
  uri: string
  name: string
  children: (XmlElement | string)[]
}

export class MalformedXmlError extends HttpError {
  constructor(fault: string) {
    super(400, `The XML of the request is not as it should be: ${fault}`)
  }
}

/** The root element, or nothing for an empty body. The parser expands no entities but XML's own. */
export async function readXml(chunks: Chunks, maxBytes: number): Promise<XmlElement | undefined> {
  const pieces: Uint8Array[] = []
  let bytes = 0
  for await (const chunk of chunks) {
    if ((bytes += chunk.length) > maxBytes) throw new HttpError(413, `The XML of a request may have ${maxBytes} bytes.`)
    pieces.push(chunk)
  }
  try {
    return bytes === 0
      ? undefined
      : parse(new TextDecoder('utf-8', { fatal: true }).decode(Buffer.concat(pieces)), maxBytes)
  } catch (error) {
    throw new MalformedXmlError(messageOf(error))
  }
}

export function elementsIn(parent: XmlElement | undefined, name?: string): XmlElement[] {
  const elements = parent?.children.filter((child) => typeof child !== 'string') ?? []
  return name === undefined ? elements : elements.filter((child) => child.name === name)
}

/** The text of the first child of this name. */
export function textIn(parent: XmlElement | undefined, name: string): string | undefined {
  return elementsIn(parent, name)[0]
    ?.children.filter((child) => typeof child === 'string')
    .join('')
}

function parse(text: string, maxChars: number): XmlElement | undefined {
  const open: XmlElement[] = [{ uri: '', name: '', children: [] }]
  const parser = new SaxesParser({ xmlns: true })
  let [count, namespaceChars] = [0, 0]
  function countOne(): void {
    if (open.length > MAX_XML.depth || ++count > MAX_XML.elements)
      throw new Error(`it may have ${MAX_XML.elements} elements and attributes, nested ${MAX_XML.depth} deep.`)
  }
  parser.on('attribute', ({ name, value }) => {
    countOne()
    if (/^xmlns(:|$)/.test(name) && value.length > MAX_XML.namespaceChars)
      throw new Error(`a namespace may have ${MAX_XML.namespaceChars} characters.`)
  })
  parser.on('opentag', ({ uri, local }) => {
    countOne()
    // A namespace is declared once, but is stored and sent back with each element.
    if ((namespaceChars += uri.length) > maxChars)
      throw new Error(`the namespaces of its elements may add up to ${maxChars} characters.`)
    const child = { uri, name: local, children: [] }
    open.at(-1)!.children.push(child)
    open.push(child)
  })
  parser.on('closetag', () => void open.pop())
  for (const event of ['text', 'cdata'] as const) parser.on(event, (part) => void open.at(-1)!.children.push(part))
  parser.write(text).close()
  return elementsIn(open[0])[0]
}
