import { describe } from 'vitest'
import { MemoryEngine } from '../../src/storage/memory-engine.ts'
import { engineSuite } from './engine-suite.js'
import { openOnDisk } from './fixtures.js'

describe('the memory engine', () => engineSuite(async () => new MemoryEngine()))
describe('the disk engine', () => engineSuite(() => openOnDisk()))
