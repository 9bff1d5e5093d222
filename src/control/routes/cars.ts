import { pipe } from 'it-pipe'
import { CID } from 'multiformats/cid'
import { InvalidInputError } from '../../errors.ts'
import type { Receipt } from '../../index.ts'
import { flagParam, numberParam, requiredParam, spaceOf, writeOptions, type Call } from '../call.ts'

/** The body is the CAR. */
export async function carImport(call: Call): Promise<Receipt & { roots: string[]; blocks: number }> {
  async function* chunks(): AsyncGenerator<Uint8Array> {
    for await (const frame of call.body) if (frame.kind === 'bytes') yield frame.bytes
  }
  const { importCar } = await import('../../car/import.ts')
  let receipt = { copies: 0, degraded: false }
  const imported = await importCar((await spaceOf(call)).files, chunks(), {
    ...writeOptions(call),
    name: call.params.get('name') ?? undefined,
    ttlMs: numberParam(call, 'ttlMs'),
    partial: flagParam(call, 'partial'),
    onReceipt: (worst) => (receipt = worst),
  })
  return { ...imported, ...receipt }
}

/** The root is what `path` names under `cid`. With no path it need not be a file or folder. */
export async function carExport(call: Call<Uint8Array>): Promise<{ root: string }> {
  const { signal } = call
  const [{ writeCar }, { selectedBlocks }] = await Promise.all([
    import('../../car/format.ts'),
    import('../../car/select.ts'),
  ])
  const space = await spaceOf(call)
  if ('public' in space && !space.public)
    throw new InvalidInputError('A private space is encrypted, so no other program could read its CAR. Use "get".')
  const [top, path] = [requiredParam(call, 'cid'), call.params.get('path')]
  const cid = path ? (await space.files.stat(`${top}/${path}`, { signal })).cid : CID.parse(top)
  await pipe(
    selectedBlocks(space.blocks, [{ cid, under: 'all' }], { signal }),
    (blocks) => writeCar(cid, blocks),
    async (chunks) => {
      for await (const chunk of chunks) await call.send(chunk)
    },
  )
  return { root: cid.toString() }
}
