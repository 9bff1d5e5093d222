// Taking on a recovery secret, and erasing it from the device once that no longer needs it.

import { fromString } from 'uint8arrays/from-string'
import { extendChain, linksOf, openChain, startChain } from '../access/chain.ts'
import { parseSecret, UserKeys } from '../access/identity.ts'
import { signNow, verifyNow } from '../access/signatures.ts'
import { formatToken, VOLUME_TOKEN, type Token } from '../access/space-token.ts'
import { InvalidInputError, NotAuthorizedError, UnavailableError } from '../errors.ts'
import { fromHex } from '../ring/hash.ts'
import type { SpaceInfo } from './api.ts'
import { listDevices, listThisDevice } from './devices.ts'
import { Keychain, type OpenSpace } from './keychain.ts'
import { checkName, type Name } from './space-names.ts'
import { asObstacle } from './space-owner.ts'
import { listsOf, type Lists, type OwnSpaces } from './spaces.ts'
import { VolumeNames } from './volume-names.ts'

/** A record of the home space. Its value is signed with the secret, or a stolen device could have the last copy erased. */
const SAVED_MARK = 'secret saved'
const MAX_RENAMES = 100
const MAX_NAMED = 20

export async function recover(
  spaces: OwnSpaces,
  pasted: string,
  signal: AbortSignal | undefined,
): Promise<SpaceInfo[]> {
  const { host } = spaces
  const keys = new UserKeys(parseSecret(pasted), host.ringId())
  await spaces.inTurn(async () => {
    const user = host.user()
    await user.reload()
    if (keys.chain.user === user.identity.user) {
      await spaces.lists.keychain.home.withStore(signal, async () => undefined)
      await user.keepSecret(keys)
      // Giving a device the secret that it made itself does not show that there is another copy.
      await user.update({ inUse: true, secretShown: true, listed: false })
    } else await changeUser(spaces, keys, signal)
    spaces.secretSeen = true
    await host.onNewUser()
    // The device keeps the secret until this has worked.
    await tendSecret(spaces).catch((error: unknown) => {
      asObstacle(error)
      host.wakeUpkeep()
    })
  })
  const onIncomplete = (error: UnavailableError): never => {
    throw new UnavailableError(
      `This node has the secret now, but could not list all of its spaces. ${error.message}`,
      error,
    )
  }
  return spaces.list({ signal, onIncomplete })
}

/**
 * A secret that has been saved loses nothing when this device goes over to another. One that has not is erased by that,
 * so all that its user owns is first handed to the new one.
 */
async function changeUser(spaces: OwnSpaces, keys: UserKeys, signal: AbortSignal | undefined): Promise<void> {
  const { host } = spaces
  const user = host.user()
  const former = user.device.secretSaved ? undefined : await user.storedKeys()
  const handover = former?.handOverTo(keys)
  const trial = user.trial(keys, handover, host.wallMs())
  if (handover !== undefined && user.device.inUse) {
    const devices = await listDevices(spaces.lists.keychain, { signal })
    if (devices.some(({ grantee }) => grantee.key !== user.identity.device)) {
      throw new InvalidInputError(
        'Other devices use the recovery secret that this node has, and this may be its only copy. Save it, run "secret --forget", and then recover the other.',
      )
    }
    await carryOver(spaces, listsOf(new Keychain(host, trial)), handover, signal)
  }
  await user.become(trial)
}

async function carryOver(
  spaces: OwnSpaces,
  to: Lists,
  handover: Uint8Array,
  signal: AbortSignal | undefined,
): Promise<void> {
  const { host } = spaces
  const from = spaces.lists
  await from.unlisted.flush()
  const names = new VolumeNames(spaces)
  const volumes = []
  for (const name of await names.all({ signal })) volumes.push(...(await names.lookUp(name, signal)).volumes)
  const listed = await from.spaces.all({ signal })
  if (listed.length + volumes.length === 0) return

  async function handedOver({ keys, guard, owner }: OpenSpace): Promise<Token> {
    if (owner === undefined) return keys.token!
    await owner.claim()
    // The new user cannot open what is sealed under the former one's home space.
    await guard.epochKeys?.learn(guard.status)
    const chain = extendChain(keys.token!.chain!, ...linksOf(openChain(handover)))
    return { ...keys.token!, chain, epochKeys: guard.epochKeys?.newest(guard.status) ?? [] }
  }
  const isFree = (id: string, others: { id: string }[]): boolean => others.every((other) => other.id === id)

  for (const { id, token, name } of listed) {
    const free = await freeName(name, async (each) => isFree(id, (await to.spaces.read(each, signal)).spaces))
    await to.spaces.add(await handedOver(from.keychain.open(token)), { name: free.shown }, { signal })
  }
  for (const { displaced: _displaced, inSpace: _inSpace, ...volume } of volumes) {
    const name = await freeName(volume.name, async (each) =>
      isFree(volume.id, (await to.volumes.read(each, signal)).volumes),
    )
    const token = volume.own
      ? formatToken(await handedOver(spaces.openVolume(volume.token)), VOLUME_TOKEN)
      : volume.token
    await to.volumes.add({ name, volumes: [], removals: 0 }, { ...volume, name: name.shown, token }, { signal })
  }
  const exchange = host.exchange()
  await exchange.publish([await exchange.sign(to.keychain.identity.after(openChain(handover)), { succession: true })])
  const moved = [...listed, ...volumes].slice(0, MAX_NAMED).map(({ name }) => JSON.stringify(name))
  host.say?.(`What this device had before now belongs to the recovered user: ${moved.join(', ')}.`)
}

/** The name itself if the new user has no other space by it, and otherwise one such as "notes (2)". */
async function freeName(wanted: string, isFree: (name: Name) => Promise<boolean>): Promise<Name> {
  const { shown } = checkName(wanted)
  for (let count = 1; count <= MAX_RENAMES; count++) {
    const name = checkName(count === 1 ? shown : `${shown.slice(0, 190)} (${count})`)
    if (await isFree(name)) return name
  }
  throw new InvalidInputError(`The other secret has ${MAX_RENAMES} spaces named like "${shown}" already.`)
}

export async function forgetSecret(spaces: OwnSpaces, signal: AbortSignal | undefined): Promise<void> {
  const user = spaces.host.user()
  await user.reload()
  const keys = await user.keys()
  if (keys === undefined) return
  if (!spaces.host.remembers())
    throw new InvalidInputError('This node has no dataDir, so it keeps the recovery secret only while it runs.')
  if (!user.device.secretShown)
    throw new InvalidInputError(
      'Nobody has been shown the recovery secret yet, so it cannot have been saved. Run "secret" first.',
    )
  const mark = signNow(keys.key, 'secret saved', fromString(''))
  await spaces.lists.keychain.home.contents.records.put(SAVED_MARK, mark, { signal })
  await user.update({ secretSaved: true, listed: false })
  await spaces.inTurn(() => tendSecret(spaces))
}

/**
 * Does what takes the recovery secret, so that the device can do without it, and erases it if the user has saved it. It
 * also publishes that this user has taken over from one who was an admin.
 */
export async function tendSecret(spaces: OwnSpaces): Promise<void> {
  const { keychain, spaces: list } = spaces.lists
  const { host, user, identity } = keychain
  const exchange = host.exchange()
  for (const chain of user.device.formerUsers.map(openChain)) {
    const [former] = chain.users
    if (exchange.log.roster.admins?.rankOf(former) !== undefined && exchange.log.successorOf(former) === undefined)
      await exchange.publish([await exchange.sign(identity.after(chain), { succession: true })])
  }
  await listThisDevice(keychain, undefined, !user.device.listed)
  if ((await user.storedKeys()) === undefined) return

  // Only the secret tells which spaces of format 1 are the user's own, until they have been claimed.
  for (const { old, own, token } of keychain.oldList === undefined ? [] : await list.all({})) {
    if (!old || !own) continue
    await keychain
      .open(token)
      .owner!.claim()
      .catch((error: unknown) => {
        if (!(error instanceof NotAuthorizedError)) throw error
        host.onError(error)
      })
  }
  if (!user.device.secretSaved) {
    if (!(await isMarkedSaved(keychain))) return
    await user.update({ secretSaved: true, listed: false })
    await listThisDevice(keychain, undefined, true)
  }
  if (host.remembers()) await user.eraseSecret()
}

/** Whether any of the user's devices has been told that the recovery secret is saved. */
export async function isMarkedSaved({ home, identity }: Keychain): Promise<boolean> {
  const { versions = [] } = (await home.contents.records.get(SAVED_MARK)) ?? {}
  const { signer } = startChain(fromHex(identity.user))
  return versions.some(({ value }) => verifyNow(signer, 'secret saved', fromString(''), value))
}
