import type { Ringstore, Volume } from '../index.ts'
import type { Exchange } from '../web/exchange.ts'
import { HttpError } from '../web/http-error.ts'
import type { OpenVolumes } from '../web/open-volumes.ts'
import type { Place } from './protocol.ts'

/** Where the file browser finds things. */
export interface Stores {
  node: () => Ringstore
  volumes: OpenVolumes
}

export function placeIn({ query }: Exchange): Place {
  const [volume, path, cid] = ['volume', 'path', 'cid'].map((name) => query.get(name) ?? undefined)
  return { volume, path, cid }
}

export async function volumeNamed({ volumes }: Stores, name: string): Promise<Volume> {
  const volume = await volumes.find(name)
  if (volume === undefined) throw new HttpError(404, `You have no volume named ${JSON.stringify(name)}.`)
  return volume
}
