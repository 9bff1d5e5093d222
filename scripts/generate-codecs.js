// Turns each schema in protocols/ into TypeScript, in the `pb` folder of the layer that speaks it.
import { mkdir, readFile, writeFile } from 'node:fs/promises'
import { generate } from 'protons'

const layerOf = { access: 'access', chord: 'chord', dhash: 'dhash', records: 'records', rpc: 'net' }

for (const [schema, layer] of Object.entries(layerOf)) {
  const output = `src/${layer}/pb`
  await mkdir(output, { recursive: true })
  await generate(`protocols/${schema}.proto`, { output, strict: true })
  // The encoders take any Uint8Array, but their types ask for one that is not backed by shared memory.
  const file = `${output}/${schema}.ts`
  await writeFile(file, (await readFile(file, 'utf8')).replaceAll('Uint8Array<ArrayBuffer>', 'Uint8Array'))
}
