import { defineConfig } from 'vitest/config'

export default defineConfig({
  test: {
    include: ['test/model/*.test.js'],
    // This only ends a test that hangs. Tests never assert on time.
    testTimeout: 1_200_000,
    maxWorkers: 1,
  },
})
