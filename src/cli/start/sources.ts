import { isUtf8 } from 'node:buffer'
import { readFile } from 'node:fs/promises'
import { dirname, resolve } from 'node:path'
import { InvalidArgumentError } from 'commander'
import { messageOf } from '../../errors.ts'
import { systemReason } from '../../system-errors.ts'
import { note } from '../output.ts'
import { flagOf, OPTIONS, optionNamed, START_OPTIONS, type OptionName, type StartOption } from './options.ts'
import type { Settings, Texts } from './options.ts'

const VARIABLE_PREFIX = 'RINGSTORE_'

/** One place that options come from. */
export interface OptionSource {
  texts: Texts
  /** How a message names one of its options. */
  label(name: OptionName): string
}

/** Each option comes from the first source that has it. */
export function settingsOf(sources: OptionSource[]): Settings {
  const settings: Record<string, unknown> = {}
  for (const [name, option] of OPTIONS) {
    const source = sources.find(({ texts }) => texts[name] !== undefined)
    if (source === undefined) continue
    const texts = source.texts[name]!
    if (!option.many && texts.length !== 1) throw new InvalidArgumentError(`${source.label(name)} takes one value.`)
    const values = texts.map((text) => {
      try {
        return option.parse(text)
      } catch (error) {
        throw new InvalidArgumentError(`${source.label(name)} cannot be ${JSON.stringify(text)}. ${messageOf(error)}`)
      }
    })
    settings[name] = option.many ? values : values[0]
  }
  return settings
}

/** `given` is what commander has collected. */
export function flagSource(given: Partial<Record<OptionName, string | string[] | boolean>>): OptionSource {
  const texts: Texts = {}
  for (const [name] of OPTIONS)
    if (given[name] !== undefined) texts[name] = located(name, [given[name]].flat().map(String), '.')
  return { texts, label: (name) => `--${flagOf(name)}` }
}

/** An empty variable counts as unset. Spaces or commas part the items of a list. */
export function environmentSource(): OptionSource {
  const texts: Texts = {}
  for (const [variable, text = ''] of Object.entries(process.env)) {
    if (!variable.startsWith(VARIABLE_PREFIX) || variable === 'RINGSTORE_DATA' || text.trim() === '') continue
    const name = optionNamed(variable.slice(VARIABLE_PREFIX.length))
    // Container platforms set variables of their own after a service's name, so this cannot be an error.
    if (name === undefined) note(`warning: ${variable} is not an option of "start", and is ignored.`)
    else texts[name] = located(name, optionOf(name).many ? text.split(/[\s,]+/).filter(Boolean) : [text], '.')
  }
  return { texts, label: (name) => VARIABLE_PREFIX + flagOf(name).replaceAll('-', '_').toUpperCase() }
}

/** Paths in the file are relative to its folder. */
export async function fileSource(path: string): Promise<OptionSource & { dataDir: string | undefined }> {
  const texts: Texts = {}
  let dataDir: string | undefined
  for (const [key, value] of Object.entries(await readKeys(path))) {
    const items: unknown[] = [value].flat()
    if (!items.every((item) => typeof item === 'string'))
      throw new InvalidArgumentError(`"${key}" in ${path} takes a value or a list of values.`)
    const name = optionNamed(key)
    if (key.toLowerCase() === 'data' && typeof value === 'string') {
      if (value !== '') dataDir = resolve(dirname(path), value)
    } else if (name === undefined || name === 'config') {
      const keys = OPTIONS.flatMap(([other]) => (other === 'config' ? [] : flagOf(other)))
      throw new InvalidArgumentError(`${path} has the unknown key "${key}". The keys are data, ${keys.join(', ')}.`)
    } else if (texts[name] !== undefined) {
      throw new InvalidArgumentError(`${path} gives ${flagOf(name)} twice.`)
    } else if (value !== '') texts[name] = located(name, items, dirname(path))
  }
  return { texts, dataDir, label: (name) => `"${flagOf(name)}" in ${path}` }
}

async function readKeys(path: string): Promise<object> {
  const bytes = await readFile(path).catch((error: unknown) => {
    throw new InvalidArgumentError(`Cannot read the config file ${path}: ${systemReason(error)}.`)
  })
  if (!isUtf8(bytes)) throw new InvalidArgumentError(`${path} is not in UTF-8. Save it in that encoding.`)
  const { parseDocument } = await import('yaml')
  // In this schema every value stays text, so that it means what the same flag would.
  const document = parseDocument(bytes.toString(), { schema: 'failsafe' })
  const [fault] = document.errors
  if (fault !== undefined)
    throw new InvalidArgumentError(`${path} is not YAML or JSON: ${fault.message.split(':\n')[0]}.`)
  const keys: unknown = document.toJS() || {}
  if (typeof keys === 'object' && !Array.isArray(keys)) return keys!
  throw new InvalidArgumentError(`${path} has to hold one option on each line, such as "capacity: 500GB".`)
}

function located(name: OptionName, texts: string[], folder: string): string[] {
  return texts.map((text) => (optionOf(name).path && text !== '' ? resolve(folder, text) : text))
}

function optionOf(name: OptionName): StartOption {
  return START_OPTIONS[name]
}
