// Each system runs in processes of its own, so that no heap or timer of one weighs on another.
import { once } from 'node:events'
import { fileURLToPath } from 'node:url'

/** Starts `systems/NAME.js`, whose argument is a folder that it may use. `call` runs one of the functions that it serves, one at a time. */
export async function startSystem(workspace, name) {
  const script = fileURLToPath(new URL(`../systems/${name}.js`, import.meta.url))
  const running = workspace.spawn(name, [script, workspace.newPath()], { ipc: true })
  const answer = async () => {
    const message = await Promise.race([once(running.child, 'message'), running.ended])
    if (!Array.isArray(message)) throw await running.failure()
    return message[0].result
  }
  await answer()
  return {
    call(method, input) {
      running.child.send({ method, input })
      return answer()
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
