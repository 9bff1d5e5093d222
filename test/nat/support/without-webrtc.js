// Given to Node with --import, this makes the optional native module for WebRTC look as if it was never installed.
import { registerHooks } from 'node:module'

registerHooks({
  resolve: (specifier, context, next) => next(specifier.replace(/^node-datachannel/, 'absent'), context),
})
