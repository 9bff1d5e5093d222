import { readFile, writeFile } from 'node:fs/promises'
import { availableParallelism, cpus, totalmem } from 'node:os'

const PAGE = new URL('../../docs/benchmarks.md', import.meta.url)
const RESULTS = /(?<=<!-- results -->\n)[^]*(?=<!-- end of results -->)/

/**
 * @typedef {object} Row
 * @property {string} work
 * @property {string} unit
 * @property {number[]} ours One figure for each repeat.
 * @property {{ name: string, samples: number[] }} [peer] Only for figures of which more is better.
 * @property {number} [minRatio] A target for our median over the peer's.
 * @property {number} [max] A target for the highest of our figures.
 */

/** A Markdown table that also lines up on a terminal, and a line on the machine. */
export function render(rows, repeats) {
  const lines = [['work', 'Ringstore', 'peer', 'ratio', 'target', 'result'], ...rows.map(cellsOf)]
  const widths = lines[0].map((_, column) => Math.max(...lines.map((cells) => cells[column].length)))
  lines.splice(
    1,
    0,
    widths.map((width) => '-'.repeat(width)),
  )
  const table = lines.map((cells) => `| ${cells.map((cell, column) => cell.padEnd(widths[column])).join(' | ')} |`)
  const machine = `${availableParallelism()} cores (${cpus()[0]?.model}), ${Math.round(totalmem() / 2 ** 30)} GiB`
  const system = `${process.platform} ${process.arch}, Node ${process.versions.node}`
  return `${table.join('\n')}\n\nMedians of ${repeats} repeats, with the range in brackets. ${machine}, ${system}.\n`
}

export async function publish(report) {
  const page = await readFile(PAGE, 'utf8')
  if (!RESULTS.test(page)) throw new Error('docs/benchmarks.md has lost the comments around its results. Restore them.')
  await writeFile(
    PAGE,
    page.replace(RESULTS, () => `\n${report}\n`),
  )
}

/** A peer's name with the version that is installed. */
export async function versioned(name, packageName) {
  const manifest = await readFile(new URL(`../node_modules/${packageName}/package.json`, import.meta.url), 'utf8')
  return `${name} ${JSON.parse(manifest).version}`
}

function cellsOf({ work, unit, ours, peer, minRatio, max }) {
  const ratio = peer && medianOf(ours) / medianOf(peer.samples)
  const figures = [work, spread(ours, unit), peer ? `${peer.name}: ${spread(peer.samples, unit)}` : '']
  const cells = [...figures, ratio?.toFixed(2) ?? '']
  if (minRatio !== undefined) return [...cells, `ratio at least ${minRatio}`, verdict(ratio >= minRatio)]
  if (max !== undefined) return [...cells, `never above ${max} ${unit}`, verdict(Math.max(...ours) <= max)]
  return [...cells, '', '']
}

function verdict(met) {
  return met ? 'met' : 'missed'
}

function spread(samples, unit) {
  const range = samples.length > 1 ? ` (${short(Math.min(...samples))} to ${short(Math.max(...samples))})` : ''
  return `${short(medianOf(samples))} ${unit}${range}`
}

function short(value) {
  return value.toLocaleString('en', { maximumSignificantDigits: 3 })
}

function medianOf(samples) {
  const sorted = samples.toSorted((a, b) => a - b)
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2
}
