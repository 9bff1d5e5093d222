import { namesIn } from '../../http/web/names.ts'

/** In place of rclone's own request, which leaves out the version. */
export const PROPFIND_BODY =
  '<propfind xmlns="DAV:"><prop><resourcetype/><getlastmodified/><getcontentlength/><getcontenttype/><getetag/></prop></propfind>'

const END = '</D:response>'
const FILE = /<D:href>([^<]*)<.*<D:getcontentlength>(\d+)<.*(<D:getetag>&quot;(\w+)&quot;<\/D:getetag>)/s

export interface ListedFile {
  path: string
  version: string
  size: number
}

/** The path within its volume that a URL's path names. */
export function pathIn(rawPath: string): string {
  return namesIn(rawPath).slice(1).join('/')
}

/**
 * Passes on the node's answer to a PROPFIND, with each file's version as its checksum. By size and time alone, rclone
 * cannot tell apart two versions from the same second. `onFile` hears of each before rclone does.
 */
export async function* withChecksums(
  answer: AsyncIterable<string>,
  onFile: (file: ListedFile) => Promise<void>,
): AsyncGenerator<string> {
  let rest = ''
  for await (const piece of answer) {
    const responses = (rest + piece).split(END)
    rest = responses.pop()!
    let text = ''
    for (const response of responses) {
      const [, href, size, etag = '', version = ''] = FILE.exec(response) ?? []
      if (href !== undefined) await onFile({ path: pathIn(href), version, size: Number(size) })
      const checksums = `<checksums><checksum>MD5:${version} SHA1:${version}</checksum></checksums>`
      text += (href === undefined ? response : response.replace(etag, checksums)) + END
    }
    yield text
  }
  yield rest
}
