// Git keeps a branch in a file of its own or, after `git gc`, as a line of `packed-refs`, and the file wins. So if two
// machines commit to one branch and one of them packs it, no file conflicts, yet that machine's commits are on no branch,
// and git deletes them in the end. A sync gives such a hidden commit a branch, named like any conflict copy.

import { concat } from 'uint8arrays/concat'
import { fromString } from 'uint8arrays/from-string'
import { toString } from 'uint8arrays/to-string'
import { conflictPath } from '../files/path.ts'
import { COPY_MARK } from '../volumes/path.ts'
import { attempt } from './attempt.ts'
import type { Comparison } from './comparison.ts'
import { foldersAbove, parentOf, statIfReachable } from './entries.ts'

const PACKED = new RegExp(`\\.git/packed-refs(${COPY_MARK.source})?$`)
/** No part of the name begins with a dot, so it cannot lead out of `refs/heads`. */
const BRANCH_LINE = /^([\da-f]{40,64}) (refs\/heads(?:\/[^\s./\\][^\s/\\]*)+)$/gm
const MAX_PACKED_BYTES = 64 * 2 ** 20

/** Call it before a pull writes these keys, and the function that it returns afterwards. */
export function guardGitBranches(comparison: Comparison, writes: string[]): () => Promise<void> {
  const lists = writes.filter((key) => PACKED.test(key)).map((key) => ({ key, before: branchesIn(comparison, key) }))
  return async () => {
    const pulled = new Set(lists.length === 0 ? [] : writes)
    for (const { key, before } of lists) {
      const [repository, isCopy] = [parentOf(key), COPY_MARK.test(key)]
      const packed = branchesIn(comparison, `${repository}packed-refs`)
      for (const [name, commit] of branchesIn(comparison, key)) {
        // A branch's file that came with the list is from the same machine, and follows on from it.
        if (before.get(name) === commit || (!isCopy && pulled.has(repository + name))) continue
        const shown = textOf(comparison, repository + name)?.trim() ?? packed.get(name)
        const copy = conflictPath(repository + name, comparison.remote.get(key)!.mtimeMs, commit)
        if (shown !== commit) await addBranch(comparison, repository, copy, commit)
      }
    }
  }
}

function branchesIn(comparison: Comparison, key: string): Map<string, string> {
  const lines = textOf(comparison, key)?.matchAll(BRANCH_LINE) ?? []
  return new Map(Array.from(lines, ([, commit, name]) => [name!, commit!]))
}

function textOf(comparison: Comparison, key: string): string | undefined {
  const [{ fs }, path] = [comparison.parts, comparison.diskPath(key)]
  const found = statIfReachable(fs, path)
  return found?.type === 'file' && found.size <= MAX_PACKED_BYTES ? toString(concat([...fs.read(path)])) : undefined
}

/** The next push sends it, like any new file. */
async function addBranch(comparison: Comparison, repository: string, key: string, commit: string): Promise<void> {
  const { fs } = comparison.parts
  const folders = [...foldersAbove(key)].filter((folder) => folder.startsWith(repository))
  const paths = [...folders, key].map((each) => comparison.diskPath(each))
  attempt(comparison, key, () => {
    for (const folder of paths.slice(0, -1)) {
      if (fs.stat(folder) === undefined) fs.makeFolder(folder, 0o755)
      if (fs.stat(folder)?.type !== 'folder') throw new Error('a folder above it is a file or a link.')
    }
    if (fs.stat(paths.at(-1)!) !== undefined) return
    const file = fs.open(paths.at(-1)!, 'create')
    try {
      file.write(fromString(`${commit}\n`))
    } finally {
      file.close()
    }
  })
  await fs.flush(paths)
}
