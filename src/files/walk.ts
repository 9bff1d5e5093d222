import type { Blocks } from '../blocks/api.ts'
import { InvalidInputError } from '../errors.ts'
import type { FilePath, ReadOptions, Stat, WalkEntry } from './api.ts'
import { chunksOf, fetchLeaves, WHOLE, type Leaf } from './chunks.ts'
import { statOf, type DagNode } from './dag-node.ts'
import { DagReader } from './dag-reader.ts'
import { entriesOf, isFolder, resolve } from './folders.ts'
import { checkDepth, quote } from './path.ts'
import { needsNode, statOfEntry } from './read.ts'

type Header = Stat & { path: string }

export async function* walk(
  blocks: Pick<Blocks, 'get'>,
  path: FilePath,
  options: ReadOptions = {},
): AsyncGenerator<WalkEntry> {
  const dag = new DagReader(blocks, options.signal)
  try {
    const root = await resolve(dag, path)
    const totalBytes = estimateBytes(root)
    const parts = fetchLeaves<Header | Uint8Array<ArrayBuffer>>(dag, partsOf(dag, root, '', 0))
    let bytes = 0
    let current: Header | undefined
    let failure: { error: unknown } | undefined

    async function* contentOf(file: Header & { type: 'file' }): AsyncGenerator<Uint8Array<ArrayBuffer>> {
      for (let left = file.sizeBytes; left > 0;) {
        if (current !== file) throw tooLate(file)
        const { done, value } = await parts.next().catch((error: unknown) => {
          failure = { error }
          throw error
        })
        if (done === true || !(value instanceof Uint8Array)) throw tooLate(file)
        left -= value.length
        bytes += value.length
        options.onProgress?.({ bytes, totalBytes })
        yield value
      }
    }

    for await (const part of parts) {
      // Content that the caller left unread.
      if (part instanceof Uint8Array) continue
      current = part
      yield part.type === 'file' ? { ...part, content: contentOf(part) } : part
      current = undefined
      // A failure while reading a file's content ends `parts` too. If the caller caught that error, this loop would end
      // quietly, and the tree would look complete.
      if (failure !== undefined) throw failure.error
    }
  } finally {
    dag.close()
  }
}

/** The whole tree as one sequence: each entry's header, and after a file's header its chunks. */
async function* partsOf(
  dag: DagReader,
  node: DagNode,
  path: string,
  depth: number,
): AsyncGenerator<Header | Leaf | Uint8Array<ArrayBuffer>> {
  yield { ...statOf(node), path }
  if (node.type === 'file') yield* chunksOf(dag, node, WHOLE)
  if (!isFolder(node)) return

  for await (const [link, child] of dag.descend(entriesOf(dag, node), needsNode)) {
    const childPath = path === '' ? link.name : `${path}/${link.name}`
    checkDepth(depth + 1, childPath)
    if (child === undefined) {
      yield { ...statOfEntry(link, child), path: childPath }
      yield { type: 'leaf', cid: link.cid, parent: node.cid, sizeBytes: link.claimedBytes, ...WHOLE }
    } else {
      yield* partsOf(dag, child, childPath, depth + 1)
    }
  }
}

function estimateBytes(root: DagNode): number {
  if (root.type === 'file') return root.sizeBytes
  let total = 0
  for (const link of root.links()) total += link.claimedBytes
  return total
}

function tooLate({ path }: Header): InvalidInputError {
  return new InvalidInputError(`The walk has moved past ${quote(path)}. Read each file before taking the next entry.`)
}
