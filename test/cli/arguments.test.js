import { expect, test } from 'vitest'
import { parseDurationMs, parseHttpAddress } from '../../src/cli/arguments.ts'

test.each([
  ['90s', 90_000],
  ['5m', 300_000],
  [' 1.5 hours ', 5_400_000],
  ['1h30m', 5_400_000],
  ['2 Days', 172_800_000],
  ['250ms', 250],
])('the duration %j is %i ms', (text, ms) => {
  expect(parseDurationMs(text)).toBe(ms)
})

test.each([
  ['5', /Give it a unit: 5s/],
  ['1h30', /a unit after each number/],
  ['1:30', /a unit after each number/],
  ['1,5h', /a unit after each number/],
  ['-5m', /a unit after each number/],
  ['', /a unit after each number/],
  ['5M', /minutes or months/],
  ['1h 5 parsecs', /"parsecs" is not a unit/],
  ['0s', /at least 1ms/],
  ['999999999y', /too long/],
])('the duration %j is refused', (text, message) => {
  expect(() => parseDurationMs(text)).toThrow(message)
})

test('the control API takes only a loopback address with a port', () => {
  expect(parseHttpAddress('localhost:0')).toEqual({ host: '127.0.0.1', port: 0 })
  expect(parseHttpAddress('[::1]:7480')).toEqual({ host: '::1', port: 7480 })
  for (const text of ['0.0.0.0:80', '[::]:80', '127.0.0.1.example:80']) {
    expect(() => parseHttpAddress(text)).toThrow(/only on loopback/)
  }
  for (const text of ['7480', '127.0.0.1', '127.0.0.1:70000']) expect(() => parseHttpAddress(text)).toThrow(/HOST:PORT/)
})
