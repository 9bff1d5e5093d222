/** Names of files and folders that often hold passwords, keys, or a project's whole history. */
const NAMES = [
  String.raw`\.env([-_.][^/]*|rc)?`,
  String.raw`[^/]+\.env`,
  String.raw`\.(git|hg|svn)`,
  String.raw`\.(ssh|gnupg|aws|azure|kube|docker)`,
  String.raw`\.(netrc|npmrc|pypirc|pgpass|htpasswd|git-credentials)`,
  'id_(rsa|dsa|ecdsa|ed25519)',
]

/** What editors and people put around a name to make that of a backup or a swap file. */
const COPY = { before: '[.#]?', after: String.raw`(~|#|\.(sw[a-p]|bak|backup|old|orig|save))?` }

const SECRET = new RegExp(`^(.*?/)??${COPY.before}(${NAMES.join('|')})${COPY.after}(?=/|$)`, 'is')

/** The start of a key, up to the first such name in it. */
export function secretIn(key: string): string | undefined {
  return SECRET.exec(key)?.[0]
}
