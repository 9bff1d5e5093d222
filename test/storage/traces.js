import { readdirSync, readFileSync } from 'node:fs'
import { join, relative } from 'node:path'

/** The files of a folder that have the start, the middle or the end of a value, as it is or in base64. */
export function filesWith(folder, value) {
  const bytes = Buffer.from(value)
  const pieces = [bytes, Buffer.from(bytes.toString('base64'))].flatMap((form) =>
    [0, form.length / 2 - 6, form.length - 12].map((start) => form.subarray(start, start + 12)),
  )
  return readdirSync(folder, { recursive: true, withFileTypes: true })
    .filter((item) => item.isFile())
    .map((item) => join(item.parentPath, item.name))
    .filter((path) => {
      const content = readFileSync(path)
      return pieces.some((piece) => content.includes(piece))
    })
    .map((path) => relative(folder, path))
    .sort()
}
