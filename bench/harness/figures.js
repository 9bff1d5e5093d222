export function short(value) {
  return value.toLocaleString('en', { maximumSignificantDigits: 3 })
}

export function medianOf(samples) {
  const sorted = samples.toSorted((a, b) => a - b)
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2
}
