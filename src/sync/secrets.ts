/** Names of files and folders that often hold passwords, keys, or a project's whole history. */
const NAMES = [
  String.raw`\.env(\.[^/]*|rc)?`,
  String.raw`\.(git|hg|svn)`,
  String.raw`\.(ssh|gnupg|aws|azure|kube|docker)`,
  String.raw`\.(netrc|npmrc|pypirc|pgpass|htpasswd|git-credentials)`,
  'id_(rsa|dsa|ecdsa|ed25519)',
]

const SECRET = new RegExp(`^(.*?/)??(${NAMES.join('|')})(?=/|$)`, 'is')

/** The start of a key, up to the first such name in it. */
export function secretIn(key: string): string | undefined {
  return SECRET.exec(key)?.[0]
}
