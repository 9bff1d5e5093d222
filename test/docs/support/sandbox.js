// Snippets use the default ports and every interface, so each runs with a network, and processes, of its own.
import { execFile } from 'node:child_process'
import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs'
import { promisify } from 'node:util'
import { onTestFinished } from 'vitest'
import { BIN, COMPILE_CACHE, Workspace } from '../../support/processes.js'
import { ROOT } from './pages.js'

const ALONE = ['--net', '--mount', '--pid', '--mount-proc', '--kill-child']

/** Runs a bash script after reader.sh, in a new home folder that has `files`, and gives what it printed. */
export async function runAlone(script, files = {}) {
  const workspace = new Workspace()
  onTestFinished(() => workspace.close())
  const home = workspace.root
  mkdirSync(`${home}/bin`)
  symlinkSync(process.execPath, `${home}/bin/node`)
  writeFileSync(`${home}/bin/ringstore`, '#!/bin/sh\nexec node "$BIN" "$@"\n', { mode: 0o755 })
  for (const [name, content] of Object.entries(files)) writeFileSync(`${home}/${name}`, content)
  const env = {
    HOME: home,
    PATH: `${home}/bin:/usr/bin:/bin:/usr/sbin:/sbin`,
    LANG: 'C.UTF-8',
    NODE_COMPILE_CACHE: COMPILE_CACHE,
    AWS_EC2_METADATA_DISABLED: 'true',
    BIN,
    ROOT,
  }
  const whole = `. "$ROOT/test/docs/support/reader.sh"\n${script}`
  const options = { cwd: home, env, timeout: 200_000, killSignal: 'SIGKILL' }
  return (await promisify(execFile)('unshare', [...ALONE, 'bash', '-c', whole], options)).stdout
}
