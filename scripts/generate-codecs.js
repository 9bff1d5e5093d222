// Turns each schema in protocols/ into TypeScript, in the `pb` folder of the layer that speaks it.
import { mkdir, readFile, writeFile } from 'node:fs/promises'
import { generate } from 'protons'

const layerOf = {
  access: 'access',
  authority: 'access',
  chord: 'chord',
  custody: 'dhash',
  dhash: 'dhash',
  local: 'local',
  operate: 'host',
  overlays: 'sim',
  providers: 'providers',
  reach: 'net',
  records: 'records',
  registers: 'registers',
  rpc: 'net',
  tables: 'tables',
  trash: 'host',
  time: 'time',
  volumes: 'volumes',
}

for (const [schema, layer] of Object.entries(layerOf)) {
  const output = `src/${layer}/pb`
  await mkdir(output, { recursive: true })
  await generate(`protocols/${schema}.proto`, { output, strict: true })
  const file = `${output}/${schema}.ts`
  const code = (await readFile(file, 'utf8'))
    // The encoders take any Uint8Array, but their types ask for one that is not backed by shared memory.
    .replaceAll('Uint8Array<ArrayBuffer>', 'Uint8Array')
    // Each decoded message starts with empty fields, and `alloc` takes longer to make them than the rest of decoding.
    .replaceAll('uint8ArrayAlloc(0)', 'new Uint8Array(0)')
    .replace("import { alloc as uint8ArrayAlloc } from 'uint8arrays/alloc'\n", '')
    // Nothing calls the streaming decoders, and a bundler cannot tell.
    .replaceAll(/\n( +)\}, function \* \([^]*?\n\1\}\)\n/g, '\n$1}, function * () {})\n')
    .replaceAll(/\n( +)export function stream [^]*?\n\1\}\n/g, '')
    .replace(', streamMessage }', ' }')
  // In some schemas only the streaming decoders use this one.
  await writeFile(file, code.includes('new MaxLengthError') ? code : code.replace('MaxLengthError, ', ''))
}
