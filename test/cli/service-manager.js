// A stand-in for systemctl, loginctl, launchctl and id. It keeps its state in the folder that STAND_IN names, and
// really runs a service's command. The first argument is the tool that it was called as.
import { spawn } from 'node:child_process'
import { appendFileSync, existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { basename, join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'

const [tool, ...args] = process.argv.slice(2)
const { STAND_IN, UNITS } = process.env
appendFileSync(join(STAND_IN, 'calls'), `${tool} ${args.join(' ')}\n`)
const [verb, ...rest] = args.filter((arg) => !arg.startsWith('-'))
const name = basename(rest.at(-1) ?? '').replace(/\.(service|plist)$/, '')
const pidFile = join(STAND_IN, `${name}.pid`)
const pid = existsSync(pidFile) ? Number(readFileSync(pidFile, 'utf8')) : 0

function fail(message) {
  console.error(message)
  process.exit(1)
}

function start([program, ...words]) {
  const child = spawn(program, words, { stdio: 'ignore', detached: true, cwd: '/' })
  writeFileSync(pidFile, `${child.pid}`)
  child.unref()
}

/** A process that nobody has reaped has stopped too. */
function isRunning() {
  try {
    return !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, 'utf8'))
  } catch {
    return false
  }
}

async function stop() {
  if (isRunning()) process.kill(pid)
  while (isRunning()) await sleep(20)
  rmSync(pidFile, { force: true })
}

function unitCommand() {
  const line = /^ExecStart=(.*)/m.exec(readFileSync(join(UNITS, `${name}.service`), 'utf8'))[1]
  return line.match(/"(\\.|[^"])*"|\S+/g).map((word) => word.replace(/^"|"$/g, '').replace(/\\(.)|([%$])\2/g, '$1$2'))
}

function plistCommand() {
  const [array] = /<array>[^]*<\/array>/.exec(readFileSync(rest.at(-1), 'utf8'))
  const unescaped = (text) => text.replaceAll('&lt;', '<').replaceAll('&gt;', '>').replaceAll('&amp;', '&')
  return Array.from(array.matchAll(/<string>(.*)<\/string>/g), ([, text]) => unescaped(text))
}

if (existsSync(join(STAND_IN, `${tool} fails`))) fail('Failed to connect to bus: No medium found')
else if (tool === 'id') console.log(verb === '0' ? 'root' : 'ada')
else if (verb === 'show') console.log(name === '' ? 'Version=252' : `MainPID=${isRunning() ? pid : 0}`)
else if (verb === 'restart' || (verb === 'start' && !isRunning())) await stop().then(() => start(unitCommand()))
else if (verb === 'bootstrap') start(plistCommand())
else if (verb === 'disable' || verb === 'bootout') await stop()
else if (verb === 'print' && pid === 0) fail('Could not find service')
else if (verb === 'print') console.log(`\tpid = ${pid}`)
