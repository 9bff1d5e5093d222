// A scenario's rows as an SVG of bars: one panel for each kind of work that has a target, each on its own scale.
import { medianOf, short } from './figures.js'

const WIDTH = 720
const MARGIN = 14
const LINE = 20
const BARS_LEFT = 230
const BARS_WIDTH = 360
const BAR_HEIGHT = 12

/** It paints its own background, since a page's theme need not be the one that the browser prefers. */
const STYLE = `
svg { font: 13px system-ui, sans-serif; color: #1f2328 }
text { fill: currentColor } line { stroke: currentColor }
.card { fill: #fff } .work { font-weight: 600 } .ours { fill: #2f81f7 } .peer { fill: #9198a1 } .goal { fill: none; stroke: #d4760a }
@media (prefers-color-scheme: dark) { svg { color: #e6edf3 } .card { fill: #0d1117 } }
`

/** Gives `undefined` if no row has a target. */
export function plotOf(rows) {
  const panels = [...Map.groupBy(rows, ({ work }) => work).values()].filter((panel) => goalsOf(panel).length > 0)
  if (panels.length === 0) return undefined
  const lines = panels.flatMap(linesOf)
  const height = lines.length * LINE + 2 * MARGIN
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${WIDTH}" height="${height}" viewBox="0 0 ${WIDTH} ${height}">`,
    `<style>${STYLE}</style>`,
    `<rect class="card" width="${WIDTH}" height="${height}" rx="6"/>`,
    ...lines.map((line, index) => `<g transform="translate(${MARGIN} ${MARGIN + index * LINE})">${line}</g>`),
    '</svg>\n',
  ].join('\n')
}

/** Each target as the figure that Ringstore has to reach. */
function goalsOf(panel) {
  return panel.flatMap(({ peer, minRatio, maxRatio, max }) => {
    if (minRatio !== undefined) return { bound: 'at least', figure: minRatio * medianOf(peer.samples) }
    if (maxRatio !== undefined) return { bound: 'at most', figure: maxRatio * medianOf(peer.samples) }
    return max === undefined ? [] : { bound: 'at most', figure: max }
  })
}

function linesOf(panel) {
  const [{ work, unit, ours }] = panel
  const goals = goalsOf(panel)
  const { bound } = goals[0]
  const strictest = (bound === 'at least' ? Math.max : Math.min)(...goals.map(({ figure }) => figure))
  const bars = [
    { kind: 'ours', name: 'Ringstore', samples: ours },
    ...panel.flatMap(({ peer }) => (peer ? { kind: 'peer', ...peer } : [])),
    { kind: 'goal', name: `target: ${bound}`, samples: [strictest] },
  ]
  const highest = Math.max(...bars.flatMap(({ samples }) => samples)) || 1
  return [textAt(0, work.replaceAll('`', ''), 'work'), ...bars.map((bar) => barOf(bar, highest, unit))]
}

/** The bar is the median, and the line across it is the range. */
function barOf({ kind, name, samples }, highest, unit) {
  const widthOf = (figure) => Math.round((figure / highest) * BARS_WIDTH)
  const [low, high] = [Math.min(...samples), Math.max(...samples)].map((figure) => BARS_LEFT + widthOf(figure))
  const [median, middle] = [medianOf(samples), LINE / 2]
  return [
    textAt(MARGIN, name),
    `<rect class="${kind}" x="${BARS_LEFT}" y="${middle - BAR_HEIGHT / 2}" width="${widthOf(median) || 1}" height="${BAR_HEIGHT}"/>`,
    high > low ? `<line x1="${low}" x2="${high}" y1="${middle}" y2="${middle}"/>` : '',
    textAt(high + 6, `${short(median)} ${unit}`),
  ].join('')
}

function textAt(x, text, kind) {
  const escaped = text.replaceAll('&', '&amp;').replaceAll('<', '&lt;')
  return `<text x="${x}" y="${LINE - 6}"${kind ? ` class="${kind}"` : ''}>${escaped}</text>`
}
