import type { OutgoingHttpHeaders } from 'node:http'
import prettyBytes from 'pretty-bytes'
import type { Exchange } from '../web/exchange.ts'
import { encoded } from '../web/url-paths.ts'
import { documentOf, element, sourceOf, tag, type Markup } from './markup.ts'

export interface FolderLink {
  name: string
  isFolder: boolean
  size?: number | undefined
  /** By default it is the name, under the folder that was asked for. */
  href?: string
}

const STYLE =
  ':root{color-scheme:light dark}body{font:16px/1.7 system-ui;max-width:50rem;margin:2rem auto;padding:0 1rem}' +
  'h1{font-size:1.2rem}h1,td{overflow-wrap:anywhere}table{width:100%}td+td{text-align:right;white-space:nowrap}'

/** A page of links to what is in the folder that the request names. */
export function sendListing(
  exchange: Exchange,
  { title, hasParent, headers }: { title: string; hasParent: boolean; headers?: OutgoingHttpHeaders },
  entries: AsyncIterable<FolderLink> | Iterable<FolderLink>,
): Promise<void> {
  // Links are relative, so that they also work behind a proxy that adds to the path.
  const base = `./${exchange.rawPath.replace(/^.*\//s, '').replace(/.$/s, '$&/')}`
  async function* rows(): AsyncGenerator<Markup> {
    if (hasParent) yield tag('tr', tag('td', element('a', { href: `${base}../` }, '..')))
    for await (const { name, isFolder, size, href } of entries) {
      const slash = isFolder ? '/' : ''
      const link = element('a', { href: href ?? base + encoded(name) + slash }, name + slash)
      yield tag('tr', tag('td', link), tag('td', size === undefined ? '' : prettyBytes(size, { binary: true })))
    }
  }
  const head =
    '<!doctype html><meta charset="utf-8"><meta name="viewport" content="width=device-width">' +
    `<style>${STYLE}</style>${sourceOf([tag('title', title), tag('h1', title)])}<table>`
  return exchange.stream(
    200,
    { ...headers, 'content-type': 'text/html; charset=utf-8' },
    documentOf(head, rows(), '</table>\n'),
  )
}

/** Relative links in a folder's page work only if its address ends in a slash. It says whether it had to redirect. */
export function redirectedToSlash(exchange: Exchange): boolean {
  const { rawPath, rawQuery } = exchange
  if (rawPath.endsWith('/')) return false
  const location = `./${rawPath.replace(/^.*\//s, '')}/${rawQuery && `?${rawQuery}`}`
  exchange.reply(301, { location, 'cache-control': 'no-cache' })
  return true
}

/**
 * Relative links in a file's page work only if its address does not end in a slash. It says whether it had to redirect.
 */
export function redirectedFromSlash(exchange: Exchange): boolean {
  const { rawPath, rawQuery } = exchange
  if (!rawPath.endsWith('/')) return false
  const names = rawPath.split('/')
  const at = names.findLastIndex((name) => name !== '')
  const location = `${'../'.repeat(names.length - 1 - at)}${names[at]}${rawQuery && `?${rawQuery}`}`
  exchange.reply(301, { location, 'cache-control': 'no-cache' })
  return true
}
