// Stands in for `aegir/chai`, which the blockstore conformance suite imports. aegir is a whole build system.
import chaiAsPromised from 'chai-as-promised'
import dirtyChai from 'dirty-chai'
import { chai } from 'vitest'

export const { expect } = chai.use(chaiAsPromised).use(dirtyChai)
