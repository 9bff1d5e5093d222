import type { Blocks } from '../blocks/api.ts'
import { addTree } from './add.ts'
import type { Files } from './api.ts'
import { check } from './check.ts'
import { cat, ls, stat } from './read.ts'
import { walk } from './walk.ts'

export type * from './api.ts'

/** Files and folders on top of any store of blocks. */
export function createFiles(blocks: Blocks): Files {
  return {
    add: async (content, options) => addTree(blocks, [{ type: 'file', path: '', content }], options),
    addTree: async (entries, options) => addTree(blocks, entries, options),
    cat: (path, options) => cat(blocks, path, options),
    stat: async (path, options) => stat(blocks, path, options),
    ls: (path, options) => ls(blocks, path, options),
    walk: (path, options) => walk(blocks, path, options),
    check: async (path, options) => check(blocks, path, options),
  }
}
