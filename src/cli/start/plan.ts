import { multiaddr } from '@multiformats/multiaddr'
import { InvalidArgumentError } from 'commander'
import { parseInvite } from '../../access/invite.ts'
import { messageOf } from '../../errors.ts'
import type { Context } from '../context.ts'
import type { OptionName, Settings, Texts } from './options.ts'
import { SavedFlags } from './saved-flags.ts'
import { environmentSource, fileSource, flagSource, settingsOf, type OptionSource } from './sources.ts'

export type GivenFlags = Parameters<typeof flagSource>[0] & { unset?: OptionName[] }

/** What one start is to do. */
export interface StartPlan {
  settings: Settings
  /** Those on this command line. */
  flags: Texts
  saved: SavedFlags
  /** Says where an option came from. */
  label(name: OptionName): string
}

/**
 * Flags come before the environment, that before the config file, and that before remembered flags. `useFolder` is told
 * of a data folder that the file names. A mistake in any of them is an `InvalidArgumentError`.
 */
export async function planStart(
  context: Context,
  given: GivenFlags,
  useFolder: (path: string) => void,
): Promise<StartPlan> {
  const sources = [flagSource(given), environmentSource()]
  const { config } = settingsOf(sources)
  let file = config === undefined ? undefined : await fileSource(config)
  if (file?.dataDir !== undefined) useFolder(file.dataDir)
  const saved = await SavedFlags.load(context.dataDir, given.unset ?? [])
  const [remembered] = saved.source.texts.config ?? []
  if (remembered !== undefined) file ??= await fileSource(remembered)
  sources.push(...(file === undefined ? [] : [file]), saved.source)

  const label = (name: OptionName): string => sourceOf(sources, name).label(name)
  const settings = settingsOf(sources)
  check(settings, label)
  return { settings, flags: sources[0]!.texts, saved, label }
}

function sourceOf(sources: OptionSource[], name: OptionName): OptionSource {
  return sources.find(({ texts }) => texts[name] !== undefined) ?? sources[0]!
}

/** These need libraries that the other commands should not have to load. */
function check(settings: Settings, label: StartPlan['label']): void {
  try {
    if (settings.join !== undefined) parseInvite(settings.join)
  } catch (error) {
    throw new InvalidArgumentError(messageOf(error))
  }
  if ((settings.tlsCert === undefined) !== (settings.tlsKey === undefined))
    throw new InvalidArgumentError('Give both --tls-cert and --tls-key.')
  for (const name of ['bootstrap', 'listen', 'announce'] as const) {
    for (const address of settings[name] ?? []) {
      try {
        if (multiaddr(address).getComponents().length === 0) throw new Error('it is empty')
      } catch (error) {
        throw new InvalidArgumentError(
          `${label(name)} ${JSON.stringify(address)} is not a multiaddr such as /ip4/127.0.0.1/tcp/4001: ${messageOf(error)}.`,
        )
      }
    }
  }
}
