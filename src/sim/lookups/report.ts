// A comparison as a table, and as an SVG with one panel of lines for each measure.
import type { OverlayName } from '../scenarios/input.ts'
import { MEASURES, type Comparison, type Measure } from './compare.ts'

const COLUMNS = 4
const PANEL = { width: 236, height: 220, left: 50, right: 22, top: 34, bottom: 28 }
const MARGIN = 8
const LEGEND_LINE = 22

/** The colours are Okabe and Ito's, and the dashes tell the lines apart without them. */
const STROKES: Record<OverlayName, { colour: string; dashes: string }> = {
  'one-hop': { colour: '#0072b2', dashes: 'none' },
  chord: { colour: '#56b4e9', dashes: '7 3' },
  can: { colour: '#009e73', dashes: '2 3' },
  flood: { colour: '#d55e00', dashes: '9 3 2 3' },
  directory: { colour: '#cc79a7', dashes: '4 4' },
}

/** It paints its own background, since a page's theme need not be the one that the browser prefers. */
const STYLE = `
svg { font: 12px system-ui, sans-serif; color: #1f2328 }
text { fill: currentColor } .card { fill: #fff } .heading { font-weight: 600 } .grid { stroke: currentColor; opacity: 0.15 }
@media (prefers-color-scheme: dark) { svg { color: #e6edf3 } .card { fill: #0d1117 } }
`

const measures = Object.keys(MEASURES) as Measure[]

/** The headings, and then a row of cells for each result. */
export function tableOf(results: Comparison[]): string[][] {
  const rows = results.map((result) => [
    result.overlay,
    `${result.nodes}`,
    ...measures.map((measure) => shown(measure, result[measure])),
  ])
  return [['overlay', 'hosts', ...Object.values(MEASURES)], ...rows]
}

export function plotOf(results: Comparison[]): string {
  const cells = [...measures.map((measure) => panelOf(results, measure)), legendOf(results)]
  const width = COLUMNS * PANEL.width + 2 * MARGIN
  const height = Math.ceil(cells.length / COLUMNS) * PANEL.height + 2 * MARGIN
  const placed = cells.map((cell, index) => {
    const [x, y] = [(index % COLUMNS) * PANEL.width, Math.floor(index / COLUMNS) * PANEL.height]
    return `<g transform="translate(${MARGIN + x} ${MARGIN + y})">${cell}</g>`
  })
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}" viewBox="0 0 ${width} ${height}">`,
    '<title>Lookup designs, by number of hosts</title>',
    `<style>${STYLE}</style>`,
    `<rect class="card" width="${width}" height="${height}" rx="6"/>`,
    ...placed,
    '</svg>\n',
  ].join('\n')
}

function shown(measure: Measure, value: number): string {
  if (measure === 'success') return `${(100 * value).toFixed(1)}%`
  return `${value >= 100 ? Math.round(value) : Number(value.toPrecision(3))}`
}

function panelOf(results: Comparison[], measure: Measure): string {
  const [left, right, top, bottom] = [PANEL.left, PANEL.width - PANEL.right, PANEL.top, PANEL.height - PANEL.bottom]
  const sizes = [...new Set(results.map(({ nodes }) => nodes))]
  const ticks = ticksOf(
    measure,
    results.map((result) => result[measure]),
  )
  const xOf = scale(sizes, Math.log, left, right)
  const yOf = scale(ticks, measure === 'success' ? (value) => value : Math.log, bottom, top)
  const lines = [...Map.groupBy(results, ({ overlay }) => overlay)].map(([overlay, series]) =>
    lineOf(
      overlay,
      series.map((result) => [xOf(result.nodes), yOf(result[measure])]),
    ),
  )
  return [
    `<text class="heading" x="${left}" y="${top - 14}">${MEASURES[measure]}</text>`,
    ...ticks.map((tick) => `<path class="grid" d="M${left} ${yOf(tick)}H${right}"/>`),
    ...ticks.map((tick) => textAt(left - 7, yOf(tick) + 4, shown(measure, tick), 'end')),
    ...sizes.map((size) => textAt(xOf(size), bottom + 17, `${size}`, 'middle')),
    ...lines,
  ].join('')
}

/** Powers of ten around the values, or for success five even steps up to all. */
function ticksOf(measure: Measure, values: number[]): number[] {
  if (measure === 'success') {
    const step = Math.max(1, Math.ceil(100 * (1 - Math.min(...values)))) / 500
    return Array.from({ length: 6 }, (_, index) => 1 - (5 - index) * step)
  }
  const powers = values.filter((value) => value > 0).map(Math.log10)
  const least = powers.length === 0 ? 0 : Math.floor(Math.min(...powers))
  const most = Math.max(least + 1, Math.ceil(Math.max(...powers)))
  return Array.from({ length: most - least + 1 }, (_, index) => 10 ** (least + index))
}

/** Puts the first of the ascending stops at `from` and the last at `to`. Anything below the first stays there. */
function scale(stops: number[], bend: (value: number) => number, from: number, to: number): (value: number) => number {
  const [least, most] = [bend(stops[0]!), bend(stops.at(-1)!)]
  return (value) => {
    const share = most === least ? 0.5 : Math.max(0, (bend(value) - least) / (most - least))
    return Math.round(from + share * (to - from))
  }
}

function lineOf(overlay: OverlayName, points: [x: number, y: number][]): string {
  const { colour, dashes } = STROKES[overlay]
  return [
    `<polyline points="${points.join(' ')}" fill="none" stroke="${colour}" stroke-width="2" stroke-dasharray="${dashes}"/>`,
    ...points.map(([x, y]) => `<circle cx="${x}" cy="${y}" r="2.5" fill="${colour}"/>`),
  ].join('')
}

function legendOf(results: Comparison[]): string {
  const { left, top } = PANEL
  const overlays = [...new Set(results.map(({ overlay }) => overlay))]
  const entries = overlays.map((overlay, index) => {
    const y = top + index * LEGEND_LINE
    const sample = lineOf(overlay, [
      [left, y],
      [left + 40, y],
    ])
    return sample + textAt(left + 50, y + 4, overlay)
  })
  const notes = ['Across: hosts. All scales but', 'that of success are logarithmic.'].map((note, index) =>
    textAt(left, top + overlays.length * LEGEND_LINE + 16 * (index + 1), note),
  )
  return [...entries, ...notes].join('')
}

function textAt(x: number, y: number, text: string, anchor = 'start'): string {
  return `<text x="${x}" y="${y}" text-anchor="${anchor}">${text}</text>`
}
