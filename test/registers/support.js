/** The table of this name, on each of these nodes or spaces. */
export function countersOn(owners, name) {
  return Promise.all(owners.map((owner) => owner.tables.open(name, { codec: 'json' })))
}

export function increment(table, options) {
  return table.transaction(async (tx) => {
    const count = ((await tx.get('count')) ?? 0) + 1
    tx.put('count', count)
    return count
  }, options)
}
