// Loaded into a process with --import. It prints the process's peak resident memory as it exits.
import { readFileSync, writeSync } from 'node:fs'

function peakKiB() {
  // On Linux, `maxRSS` starts from the size of the parent.
  if (process.platform !== 'linux') return process.resourceUsage().maxRSS
  return Number(/VmHWM:\s*(\d+)/.exec(readFileSync('/proc/self/status', 'utf8'))[1])
}

process.on('exit', () => writeSync(2, `\npeak KiB ${peakKiB()}\n`))
