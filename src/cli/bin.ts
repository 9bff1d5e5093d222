#!/usr/bin/env node
// This file has to load on any Node, so it imports nothing until the version has been checked.

/** libp2p needs Node 22, and `node:sqlite` needs no flag from 22.13 and 23.4. */
function isSupported(version: string): boolean {
  const [major = 0, minor = 0] = version.split('.').map(Number)
  return major >= 24 || (major === 23 && minor >= 4) || (major === 22 && minor >= 13)
}

if (isSupported(process.versions.node)) {
  void import('./main.ts').then(async ({ main }) => main(process.argv.slice(2)))
} else {
  process.stderr.write(
    `Ringstore needs Node 22.13 or later, and this is Node ${process.versions.node}.\n` +
      'In the folder where you installed ringstore, run:\n\n' +
      '  npm install node@24\n\n' +
      'Then use "npx ringstore" there. Your own Node stays as it is.\n',
  )
  process.exitCode = 1
}
