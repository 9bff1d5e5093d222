// Compiles the programs beside this file in a project that has the built package installed. It needs `tsc` to have run.
import { spawnSync } from 'node:child_process'
import { cpSync, mkdirSync, readdirSync, readFileSync, realpathSync, symlinkSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { expect, test } from 'vitest'
import { folder } from '../support/nodes.js'

const ROOT = fileURLToPath(new URL('../..', import.meta.url))
const PROGRAMS = ['consumer.ts', 'option-tables.ts']
const compilerOptions = {
  strict: true,
  exactOptionalPropertyTypes: true,
  target: 'es2024',
  lib: ['es2024', 'dom', 'dom.iterable', 'dom.asynciterable'],
  types: ['node'],
  module: 'nodenext',
  skipLibCheck: true,
  noEmit: true,
}

/** Copies what `files` in package.json would pack, less all that a compiler does not read. */
function install(project) {
  const target = join(project, 'node_modules/ringstore')
  mkdirSync(target, { recursive: true })
  const { files } = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'))
  cpSync(join(ROOT, 'package.json'), join(target, 'package.json'))
  for (const packed of files.filter((name) => name.startsWith('dist'))) {
    const filter = (path) => !path.endsWith('.js')
    cpSync(join(ROOT, packed), join(target, packed), { recursive: true, filter })
  }
  const modules = realpathSync(join(ROOT, 'node_modules'))
  for (const name of readdirSync(modules).filter((each) => each !== 'ringstore'))
    symlinkSync(join(modules, name), join(project, 'node_modules', name))
}

test("strict programs compile against the package's types, and wrong ones do not", () => {
  const project = folder()
  install(project)
  for (const name of PROGRAMS) cpSync(join(ROOT, 'test/types', name), join(project, name))
  writeFileSync(join(project, 'package.json'), JSON.stringify({ type: 'module' }))
  writeFileSync(join(project, 'tsconfig.json'), JSON.stringify({ compilerOptions, files: PROGRAMS }))
  const { status, stdout, stderr } = spawnSync(join(ROOT, 'node_modules/.bin/tsc'), { cwd: project, encoding: 'utf8' })
  expect(stdout + stderr).toBe('')
  expect(status).toBe(0)
})
