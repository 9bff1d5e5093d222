// Folders on disk for tests: one that has everything awkward in it, and a way to compare two.
import { createHash, randomBytes } from 'node:crypto'
import { lstatSync, mkdirSync, readdirSync, readFileSync, readlinkSync, symlinkSync, writeFileSync } from 'node:fs'
import { dirname } from 'node:path'

export function writeAwkwardTree(root) {
  const files = {
    'large.bin': randomBytes(3 * 2 ** 20 + 1),
    empty: '',
    '.hidden/.too': 'dotfile',
    '日本語/שלום 🙂.txt': 'scripts',
    'ends\\/a\\b': 'backslashes',
    '\ufeffbom': 'a byte order mark in the name',
    'line\nbreak \u001b[31m': 'control characters',
    '-rf & ?a=b#c+%2F': 'shell and URL syntax',
    ...Object.fromEntries(Array.from({ length: 200 }, (_, i) => [`many/${i % 7}/${i}`, randomBytes(i * 5)])),
  }
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(`${root}/${path}`), { recursive: true })
    writeFileSync(`${root}/${path}`, content)
  }
  mkdirSync(`${root}/nothing/inside`, { recursive: true })
  symlinkSync('large.bin', `${root}/to-file`)
  symlinkSync('..', `${root}/to-parent`)
  symlinkSync('/no/such/place', `${root}/dangling`)
  return root
}

/** Everything that a round trip has to keep, as a value that `toEqual` can compare. */
export function snapshot(path) {
  const stats = lstatSync(path)
  if (stats.isSymbolicLink()) return `link to ${readlinkSync(path)}`
  if (stats.isFile()) return createHash('sha256').update(readFileSync(path)).digest('hex')
  return new Map(readdirSync(path).map((name) => [name, snapshot(`${path}/${name}`)]))
}
