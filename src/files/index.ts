import type { Blocks } from '../blocks/api.ts'
import { addTree } from './add.ts'
import type { Files } from './api.ts'
import type { BlockSink, Seal } from './block-writer.ts'
import { check } from './check.ts'
import { cat, ls, stat } from './read.ts'
import { walk } from './walk.ts'

export type * from './api.ts'

/** All but what needs pins. */
export type PlainFiles = Omit<Files, 'remove' | 'restore'>

/** Files and folders on top of any store of blocks. `seal` is applied to each block before it is named and put. */
export function createFiles(blocks: Blocks, seal: Seal = (block) => block): PlainFiles {
  const sink: BlockSink = { put: (bytes, options) => blocks.put(bytes, options), seal }
  return {
    add: async (content, options) => addTree(sink, [{ type: 'file', path: '', content }], options),
    addTree: async (entries, options) => addTree(sink, entries, options),
    cat: (path, options) => cat(blocks, path, options),
    stat: async (path, options) => stat(blocks, path, options),
    ls: (path, options) => ls(blocks, path, options),
    walk: (path, options) => walk(blocks, path, options),
    check: async (path, options) => check(blocks, path, options),
  }
}
