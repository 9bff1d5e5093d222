import { STATUS_CODES } from 'node:http'
import type { Exchange } from '../../web/exchange.ts'
import { documentOf, element, tag, XML_HEAD, XML_TYPE, type Child, type Markup } from '../markup.ts'
import type { XmlElement } from '../xml.ts'
import { DAV } from './resource.ts'

export function named({ uri, name }: Pick<XmlElement, 'uri' | 'name'>, ...children: Child[]): Markup {
  return uri === DAV ? tag(`D:${name}`, children) : element(name, { xmlns: uri }, children)
}

/** An element that a client has sent, to be sent back. */
export function markupOf(given: XmlElement): Markup {
  return named(
    given,
    given.children.map((child) => (typeof child === 'string' ? child : markupOf(child))),
  )
}

/** What there is to say of one path's properties, by status. */
export function responseOf(href: string, groups: Record<number, Markup[]>): Markup {
  const said = Object.entries(groups).filter(([, properties]) => properties.length > 0)
  return tag(
    'D:response',
    tag('D:href', href),
    said.map(([status, properties]) =>
      tag('D:propstat', tag('D:prop', properties), tag('D:status', `HTTP/1.1 ${status} ${STATUS_CODES[status]}`)),
    ),
  )
}

export function sendMultiStatus(
  exchange: Exchange,
  responses: AsyncIterable<Markup> | Iterable<Markup>,
): Promise<void> {
  return exchange.stream(
    207,
    XML_TYPE,
    documentOf(`${XML_HEAD}<D:multistatus xmlns:D="${DAV}">`, responses, '</D:multistatus>\n'),
  )
}
