/**
 * The thread that owns the SQLite index. Tests run it straight from source, so it and all that it imports keep to
 * the TypeScript that Node can strip.
 */
import { setTimeout as sleep } from 'node:timers/promises'
import { type MessagePort, parentPort, receiveMessageOnPort, workerData } from 'node:worker_threads'
import { openDatabase } from './database.ts'
import { failureOf, GroupCommit } from './group-commit.ts'
import { LOCK_ATTEMPTS, MAX_BATCH_BYTES, MAX_BATCH_CALLS, MAX_LOCK_PAUSE_MS } from './limits.ts'
import { type Batch, type Greeting, payloadBytes, type Reply, type Request } from './messages.ts'
import { Tables } from './tables.ts'

async function openTables(storeDir: string): Promise<Tables> {
  for (let attempt = 1; ; attempt++) {
    try {
      return new Tables(openDatabase(storeDir))
    } catch (error) {
      if (attempt === LOCK_ATTEMPTS || failureOf(error, storeDir).cause !== 'locked') throw error
      await sleep(Math.random() * MAX_LOCK_PAUSE_MS)
    }
  }
}

/** Joins a request with those that arrived during the last flush, so that they share the next one. */
function gather(port: MessagePort, first: Request): { batches: Batch[]; closing: boolean } {
  const batches: Batch[] = []
  let calls = 0
  let bytes = 0
  let request: Request | undefined = first
  while (request !== undefined && request !== 'close') {
    batches.push(request)
    calls += request.calls.length
    for (const call of request.calls) bytes += payloadBytes(call)
    if (calls >= MAX_BATCH_CALLS || bytes >= MAX_BATCH_BYTES) break
    request = receiveMessageOnPort(port)?.message as Request | undefined
  }
  return { batches, closing: request === 'close' }
}

async function serve(port: MessagePort, storeDir: string): Promise<void> {
  let commits: GroupCommit
  try {
    const tables = await openTables(storeDir)
    commits = new GroupCommit(storeDir, tables)
    port.postMessage({ totals: commits.totals, ledger: tables.ledger() } satisfies Greeting)
  } catch (error) {
    return port.postMessage({ failure: failureOf(error, storeDir) } satisfies Greeting)
  }
  port.on('message', (request: Request) => {
    const { batches, closing } = gather(port, request)
    commits.run(batches, (outcomes) => port.postMessage({ outcomes, ...commits.totals } satisfies Reply))
    if (!closing) return
    commits.close()
    port.close()
  })
}

if (parentPort !== null) await serve(parentPort, workerData as string)
