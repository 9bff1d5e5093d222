import type { Replies } from '../protocol.ts'

type Query = Record<string, string | undefined>

/** Longer than a survey waits for a silent host. A node that is suspended would otherwise look alive for ever. */
const CALL_TIMEOUT_MS = 30_000
/** In `sessionStorage`, which belongs to one tab and one port, and outlasts a reload. */
const SESSION = 'ringstore-session'

export const NO_ANSWER = 0
export const SIGNED_OUT = 401
export const TAKEN = 409

class CallError extends Error {
  constructor(
    readonly status: number,
    message = 'The node does not answer.',
  ) {
    super(message.trim())
  }
}

export function statusOf(error: unknown): number | undefined {
  return error instanceof CallError ? error.status : undefined
}

/** Trades the login code in the address for a session. A tab that has a session already needs no code. */
export async function signIn(): Promise<void> {
  const code = encodeURIComponent(location.hash.slice(1))
  history.replaceState(null, '', location.pathname)
  try {
    if (code === '') throw new CallError(SIGNED_OUT, 'The dashboard opens from a link that the node gives you.')
    sessionStorage.setItem(SESSION, (await call('POST session', {}, code)).session)
  } catch (error) {
    if (session() === '') throw error
  }
}

export async function call<Name extends keyof Replies>(
  name: Name,
  query: Query = {},
  bearer = session(),
): Promise<Replies[Name]> {
  const [method, path] = name.split(' ')
  const headers = { authorization: `Bearer ${bearer}` }
  try {
    const response = await fetch(urlOf(path!, query), { method, headers, signal: AbortSignal.timeout(CALL_TIMEOUT_MS) })
    if (!response.ok) throw new CallError(response.status, await response.text())
    return (await response.json()) as Replies[Name]
  } catch (error) {
    throw error instanceof CallError ? error : new CallError(NO_ANSWER)
  }
}

/** The browser streams the file from disk. `fetch` would not tell how far it has got. */
export function send(
  file: File,
  query: Query,
  { signal, onProgress }: { signal: AbortSignal; onProgress: (bytes: number) => void },
): Promise<Replies['PUT file']> {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted()
    const request = new XMLHttpRequest()
    request.open('PUT', urlOf('file', query))
    request.setRequestHeader('authorization', `Bearer ${session()}`)
    request.upload.addEventListener('progress', ({ loaded }) => onProgress(loaded))
    request.addEventListener('loadend', () => {
      const { status, responseText } = request
      if (status === 200) resolve(JSON.parse(responseText) as Replies['PUT file'])
      else reject(new CallError(status, responseText || 'The file could not be read, or the node has gone.'))
    })
    signal.addEventListener('abort', () => request.abort())
    request.send(file)
  })
}

function session(): string {
  return sessionStorage.getItem(SESSION) ?? ''
}

function urlOf(path: string, query: Query): string {
  const given = Object.entries(query).filter((pair): pair is [string, string] => pair[1] !== undefined)
  return `api/${path}?${new URLSearchParams(given).toString()}`
}
