// Two Syncthing devices that share one folder, in a network namespace of their own, with all that looks outside it off.
import { execFileSync } from 'node:child_process'
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { createInterface } from 'node:readline'

const FIRST_PORT = 22_000
/** The least that it takes. Its default is 10. */
const WATCHER_DELAY_SECONDS = 1

export function syncthingVersion() {
  return `Syncthing ${/v([\d.]+)/.exec(execFileSync('syncthing', ['--version'], { encoding: 'utf8' }))[1]}`
}

export async function startSyncthingPair(workspace) {
  const devices = [0, 1].map((index) => {
    const [home, folder] = [workspace.newPath(), workspace.newPath()]
    mkdirSync(join(folder, '.stfolder'), { recursive: true })
    const offline = (...args) =>
      execFileSync('unshare', ['--net', 'syncthing', ...args, '--home', home], { encoding: 'utf8', stdio: 'pipe' })
    offline('generate')
    return {
      home,
      folder,
      id: offline('serve', '--device-id').trim(),
      address: `tcp://127.0.0.1:${FIRST_PORT + index}`,
    }
  })
  const running = []
  for (const device of devices) {
    writeFileSync(join(device.home, 'config.xml'), configOf(device, devices))
    const launcher =
      running.length === 0
        ? ['unshare', '--net', 'sh', '-c', 'ip link set lo up && exec "$@"', 'sh']
        : ['nsenter', '--net', '--target', String(running[0].child.pid)]
    // Without this variable it runs under a second process, which starts it again when it is killed.
    const args = ['STMONITORED=1', 'syncthing', 'serve', '--home', device.home, '--no-browser', '--no-upgrade']
    running.push(workspace.spawn('syncthing', args, { launcher, command: 'env' }))
    await untilPrinted(running.at(-1), 'Completed initial scan')
  }
  const [{ pid }] = running.map(({ child }) => child)
  return {
    folders: devices.map(({ folder }) => folder),
    pid,
    /** All that has crossed the namespace's loopback. */
    traffic: () => Number(/lo:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/net/dev`, 'utf8'))[1]),
    stop: () => Promise.all(running.map((each) => each.stop())),
  }
}

async function untilPrinted(running, text) {
  for await (const line of createInterface(running.child.stdout))
    if (line.includes(text)) return running.child.stdout.resume()
  throw await running.failure()
}

function configOf({ folder, address }, devices) {
  return `<configuration version="36">
  <folder id="bench" path="${folder}" type="sendreceive" rescanIntervalS="3600" fsWatcherEnabled="true" fsWatcherDelayS="${WATCHER_DELAY_SECONDS}">
    ${devices.map(({ id }) => `<device id="${id}"></device>`).join('')}
  </folder>
  ${devices.map((device) => `<device id="${device.id}"><address>${device.address}</address></device>`).join('')}
  <gui enabled="false"></gui>
  <options>
    <listenAddress>${address}</listenAddress>
    <globalAnnounceEnabled>false</globalAnnounceEnabled>
    <localAnnounceEnabled>false</localAnnounceEnabled>
    <relaysEnabled>false</relaysEnabled>
    <natEnabled>false</natEnabled>
    <crashReportingEnabled>false</crashReportingEnabled>
    <urAccepted>-1</urAccepted>
    <autoUpgradeIntervalH>0</autoUpgradeIntervalH>
    <setLowPriority>false</setLowPriority>
  </options>
</configuration>`
}
