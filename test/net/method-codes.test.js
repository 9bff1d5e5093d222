import { readFileSync } from 'node:fs'
import { expect, test } from 'vitest'
import { wireAddress } from '../../src/net/method-codes.ts'

/** A row of a page's table of methods: the lane if it is not chord, the code, and the name. */
const ROW = /^\| (?:(data|repair|watch) \| )?(\d+) \| \[?`?([A-Z]\w+)/gm

test.for(['authority', 'chord', 'custody', 'dhash', 'operate', 'overlays', 'reach'])(
  'each method has the code that protocols/%s.md gives it',
  (page) => {
    const rows = [...readFileSync(new URL(`../../protocols/${page}.md`, import.meta.url), 'utf8').matchAll(ROW)]
    expect(rows.length).toBeGreaterThan(1)
    for (const [, lane = 'chord', code, title] of rows) {
      const name = lane === 'repair' && title === 'Get' ? 'fetch' : title[0].toLowerCase() + title.slice(1)
      expect(wireAddress(lane, name), title).toEqual({ lane, code: Number(code) })
    }
  },
)
