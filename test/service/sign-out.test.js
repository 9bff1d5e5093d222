import { expect, test } from 'vitest'
import { signOut } from '../../dist/service/sign-out.js'

async function stepsOf(options, hookError) {
  const steps = []
  const step = (name, error) => async () => {
    steps.push(name)
    if (error !== undefined) throw error
  }
  const parts = { home: { erase: step('erase') }, beforeErasing: step('hook', hookError), stop: step('stop') }
  await signOut({ ...parts, secretIsUnsaved: async () => false }, options).catch(({ message }) => steps.push(message))
  return steps
}

test('what has to be done before a sign-out comes first, and only a forced one goes on without it', async () => {
  expect(await stepsOf({})).toEqual(['hook', 'erase', 'stop'])
  expect(await stepsOf({}, new Error('offline'))).toEqual(['hook', 'offline'])
  expect(await stepsOf({ force: true }, new Error('offline'))).toEqual(['hook', 'erase', 'stop'])
})
