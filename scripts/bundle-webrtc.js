// Bundles the transport of @libp2p/webrtc into vendor/, where the import `#webrtc` finds it. As a dependency, that
// package would bring React Native into every install, which is some 170 MB that neither Node nor a browser uses.
import { mkdir, readdir, readFile, writeFile } from 'node:fs/promises'
import { build } from 'esbuild'

const OUTPUTS = { node: 'vendor/webrtc.js', browser: 'vendor/webrtc.browser.js' }

/** libp2p's packages are under "Apache-2.0 OR MIT", and some of them are published without the text of either. */
const MIT_TERMS = (await readFile('LICENSE', 'utf8')).replace(/^[^]*?(?=Permission is hereby granted)/, '')

const manifestOf = async (folder) => JSON.parse(await readFile(`${folder}/package.json`, 'utf8'))
const { dependencies, optionalDependencies } = await manifestOf('.')

/** Returns the folders of the packages whose code went into the bundle. */
async function bundle(platform, outfile) {
  const { metafile } = await build({
    stdin: { contents: "export { webRTC } from '@libp2p/webrtc'", resolveDir: '.' },
    bundle: true,
    format: 'esm',
    platform,
    outfile,
    // What Ringstore depends on anyway is shared with it. The few small packages besides those are bundled too.
    external: Object.keys({ ...dependencies, ...optionalDependencies }),
    banner: { js: '// Made from @libp2p/webrtc by scripts/bundle-webrtc.js. The licences are in LICENSES.txt.' },
    metafile: true,
    logLevel: 'error',
  })
  return Object.keys(metafile.outputs[outfile].inputs).flatMap(
    (path) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(path) ?? [],
  )
}

async function noticeOf(folder) {
  const { name, version, license, homepage } = await manifestOf(folder)
  const file = (await readdir(folder)).find((entry) => /^licen[cs]e/i.test(entry))
  if (file === undefined && !license.includes('MIT')) throw new Error(`${name} comes without the text of its licence.`)
  const terms =
    file === undefined
      ? `Copyright (c) the authors of ${name}. Used under the MIT licence:\n\n${MIT_TERMS}`
      : await readFile(`${folder}/${file}`, 'utf8')
  return [`${name} ${version} (${license})`, homepage ?? [], '', terms.trim(), ''].flat().join('\n')
}

await mkdir('vendor', { recursive: true })
const bundled = await Promise.all(Object.entries(OUTPUTS).map(([platform, outfile]) => bundle(platform, outfile)))
const notices = await Promise.all([...new Set(bundled.flat())].sort((a, b) => a.localeCompare(b)).map(noticeOf))
await writeFile('vendor/LICENSES.txt', notices.join(`\n${'-'.repeat(80)}\n\n`))
