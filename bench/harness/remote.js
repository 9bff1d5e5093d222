// Each system runs in processes of its own, so that no heap or timer of one weighs on another.
import { once } from 'node:events'
import { fileURLToPath } from 'node:url'

/** Far above any call that works. It turns a hang into an error that names the call. */
const CALL_TIMEOUT_MS = 4 * 60 * 1000

/** Starts `systems/NAME.js`, whose argument is a folder that it may use. `call` runs one of the functions that it serves, one at a time. */
export async function startSystem(workspace, name) {
  const script = fileURLToPath(new URL(`../systems/${name}.js`, import.meta.url))
  const running = workspace.spawn(name, [script, workspace.newPath()], { ipc: true })
  const answer = async (what, timeoutMs = CALL_TIMEOUT_MS) => {
    const reply = once(running.child, 'message', { signal: AbortSignal.timeout(timeoutMs) }).catch((cause) => {
      throw new Error(`${name} gave no answer to "${what}".\n${running.stderr()}`, { cause })
    })
    const message = await Promise.race([reply, running.ended])
    if (!Array.isArray(message)) throw await running.failure()
    return message[0].result
  }
  await answer('launch')
  return {
    call(method, input, timeoutMs) {
      running.child.send({ method, input })
      return answer(method, timeoutMs)
    },
    stop: () => running.stop(),
  }
}

/** The other end of `startSystem`. A call that fails ends the process, and its stderr becomes the caller's error. */
export function serve(methods) {
  process.on('message', ({ method, input }) => {
    void Promise.resolve(methods[method](input)).then((result) => process.send({ result }))
  })
  process.on('disconnect', () => process.exit())
  process.send({})
}
