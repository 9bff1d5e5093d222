// Imported on first use. Naming the one export lets a bundler leave the rest of the package out.
export { webRTC } from '@libp2p/webrtc'
