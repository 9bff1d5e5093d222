// The service worker reads this list of the site's files.
export default { build: { manifest: 'files.json' } }
