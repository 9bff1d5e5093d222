import type { Call } from '../call.ts'
import { adminAdd, adminClaim, adminList, adminRemove, deviceList, expel, replicasSet } from './access.ts'
import { add } from './add.ts'
import { carExport, carImport } from './cars.ts'
import { gatewayAccess, gatewayKeys, gatewayRevoke, mountAccess } from './gateways.ts'
import { gc, pinList, pinRemove, pinRenew, pinRestore } from './pins.ts'
import { purge, unpurge } from './purge.ts'
import { cat, check, get, ls } from './read.ts'
import { recordDelete, recordGet, recordList, recordPut, recordWatch } from './records.ts'
import {
  forget,
  invite,
  inviteList,
  inviteRevoke,
  leave,
  lossAcknowledge,
  lossList,
  renewLeases,
  status,
  survey,
  transactionsRecover,
  usage,
} from './ring.ts'
import { share, shareList, spaceOwnership, unshare } from './shares.ts'
import {
  recover,
  secret,
  secretForget,
  secretState,
  spaceCreate,
  spaceList,
  spaceOpen,
  spaceRemove,
  spaceRollback,
  spaceUndelete,
} from './spaces.ts'
import { syncAdd, syncConfirm, syncList, syncRemove, syncRestore, syncWait } from './sync.ts'
import { volumeRead, volumeWalk, volumeWrite } from './volume-transfers.ts'
import {
  volumeAcceptLoss,
  volumeCheck,
  volumeCreate,
  volumeEntries,
  volumeList,
  volumeLog,
  volumeLosses,
  volumeOpen,
  volumePrune,
  volumeRemake,
  volumeRemove,
  volumeRestore,
  volumeSnapshot,
  volumeUndelete,
} from './volumes.ts'

/** Each is served at `POST /api/v1/NAME`. The client takes its types from here, so a new route needs nothing else. */
const routes = {
  add,
  adminAdd,
  adminClaim,
  adminList,
  adminRemove,
  carExport,
  carImport,
  cat,
  check,
  deviceList,
  expel,
  forget,
  gatewayAccess,
  gatewayKeys,
  gatewayRevoke,
  gc,
  get,
  invite,
  inviteList,
  inviteRevoke,
  leave,
  lossAcknowledge,
  lossList,
  ls,
  mountAccess,
  pinList,
  pinRemove,
  pinRenew,
  pinRestore,
  purge,
  recordDelete,
  recordGet,
  recordList,
  recordPut,
  recordWatch,
  recover,
  renewLeases,
  replicasSet,
  secret,
  secretForget,
  secretState,
  share,
  shareList,
  spaceCreate,
  spaceList,
  spaceOpen,
  spaceOwnership,
  spaceRemove,
  spaceRollback,
  spaceUndelete,
  status,
  survey,
  transactionsRecover,
  syncAdd,
  syncConfirm,
  syncList,
  syncRemove,
  syncRestore,
  syncWait,
  unpurge,
  unshare,
  usage,
  volumeAcceptLoss,
  volumeCheck,
  volumeCreate,
  volumeEntries,
  volumeList,
  volumeLog,
  volumeLosses,
  volumeOpen,
  volumePrune,
  volumeRead,
  volumeRemake,
  volumeRemove,
  volumeRestore,
  volumeSnapshot,
  volumeUndelete,
  volumeWalk,
  volumeWrite,
}

export type RouteName = keyof typeof routes
export type ResultOf<Name extends RouteName> = Awaited<ReturnType<(typeof routes)[Name]>>
export type ItemOf<Name extends RouteName> = Parameters<CallOf<Name>['send']>[0]
export type ProgressOf<Name extends RouteName> = Parameters<CallOf<Name>['onProgress']>[0]

type CallOf<Name extends RouteName> = Parameters<(typeof routes)[Name]>[0]

export function findRoute(name: string): ((call: Call<object, object>) => Promise<unknown>) | undefined {
  return Object.hasOwn(routes, name) ? routes[name as RouteName] : undefined
}
