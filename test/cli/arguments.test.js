import { expect, test } from 'vitest'
import {
  parseDurationMs,
  parseHttpAddress,
  parsePastTimeMs,
  parseRate,
  parseSizeBytes,
} from '../../src/cli/arguments.ts'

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

test.each([
  [parseSizeBytes, '10GB', 1e10],
  [parseSizeBytes, ' 1.5 GiB ', 1.5 * 2 ** 30],
  [parseSizeBytes, '2t', 2e12],
  [parseSizeBytes, '500 mb', 5e8],
  [parseSizeBytes, 'Unlimited', Infinity],
  [parseRate, '5MB/s', 5e6],
  [parseRate, '5 MiB', 5 * 2 ** 20],
  [parseRate, '40 Mbit/s', 5e6],
  [parseRate, '40Mbps', 5e6],
  [parseRate, '40MBps', 4e7],
  [parseRate, 'unlimited', Infinity],
])('%o reads %j as %d bytes', (parser, text, bytes) => {
  expect(parser(1000)(text)).toBe(bytes)
})

test.each([
  [parseSizeBytes, '10', /a number and a unit/],
  [parseSizeBytes, '1,5GB', /a number and a unit/],
  [parseSizeBytes, '-1GB', /a number and a unit/],
  [parseSizeBytes, '999B', /at least 1 kB/],
  [parseRate, '40Mb/s', /bits or bytes/],
  [parseRate, '4kbit', /at least 1 kB\/s/],
])('%o refuses %j, and says why', (parser, text, reason) => {
  expect(() => parser(1000)(text)).toThrow(reason)
})

test('a time is a date, or how long ago it was', () => {
  expect(parsePastTimeMs(' "2026-12-31 9:30" ')).toBe(new Date(2026, 11, 31, 9, 30).getTime())
  expect(parsePastTimeMs('2026-12-31')).toBe(new Date(2026, 11, 31).getTime())
  expect(parsePastTimeMs('2026-12-31t09:30:05+01:00')).toBe(Date.UTC(2026, 11, 31, 8, 30, 5))
  expect(parsePastTimeMs('2 Hours ago') - (Date.now() - 7_200_000)).toBeCloseTo(0, -3)
  for (const text of ['2026-02-30', '2026-12-31 25:00', '31/12/2026', 'lately', ''])
    expect(() => parsePastTimeMs(text), text).toThrow(/Give a date/)
})
