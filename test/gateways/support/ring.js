// One ring for every test that leaves its nodes running. The first two are one user's, and the third is another's.
import { Workspace } from '../../support/processes.js'

export default async function setup({ provide }) {
  const workspace = new Workspace()
  try {
    const nodes = await workspace.startRing(3)
    await nodes[1].text('recover', await nodes[0].text('secret'))
    provide(
      'dataDirs',
      nodes.map(({ dataDir }) => dataDir),
    )
  } catch (error) {
    await workspace.close()
    throw error
  }
  return () => workspace.close()
}
