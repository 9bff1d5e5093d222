// Given to Node with --import, this makes the optional WebRTC package look as if it was never installed.
import { registerHooks } from 'node:module'

registerHooks({
  resolve: (specifier, context, next) => next(specifier === '@libp2p/webrtc' ? '@libp2p/absent' : specifier, context),
})
