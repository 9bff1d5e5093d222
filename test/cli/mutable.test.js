// Records, spaces and pins from the command line. The tests share one ring, and the last ones take it apart.
import { randomBytes } from 'node:crypto'
import { mkdirSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs'
import { basename, join } from 'node:path'
import { afterAll, beforeAll, describe, expect, test } from 'vitest'
import { ON_TERMINAL, Workspace } from '../support/processes.js'

const MIB = 2 ** 20

const workspace = new Workspace()
let ada, bob, cyd
/** A ring of one, with the usual trash period. */
let lone

beforeAll(async () => {
  ;[[ada, bob, cyd], lone] = await Promise.all([workspace.startRing(3, '--trash', '1s'), workspace.startNode()])
})
afterAll(() => workspace.close())

const failure = (status, message) => ({ status, stdout: '', stderr: expect.stringMatching(message) })
const valuesOf = ({ versions }) => versions.map(({ value }) => Buffer.from(value, 'base64').toString())
const pinsNamed = async (node, name, ...flags) => (await node.json('ls', ...flags)).filter((pin) => pin.name === name)
const onTerminal = (node, ...args) => workspace.folder(node.dataDir, ON_TERMINAL).spawn(...args)

function newFile(content) {
  const path = workspace.path('file')
  writeFileSync(path, content)
  return path
}

/** The node is running, so a file can go between being listed and being read. */
function eachFile({ dataDir }, read) {
  return readdirSync(dataDir, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .flatMap((entry) => {
      try {
        return [read(join(entry.parentPath, entry.name))]
      } catch (error) {
        if (error.code === 'ENOENT') return []
        throw error
      }
    })
}
const diskBytes = (node) => eachFile(node, (path) => statSync(path).blocks * 512).reduce((sum, size) => sum + size, 0)
const holds = (node, text) =>
  eachFile(node, (path) => path.includes(text) || readFileSync(path).includes(text)).includes(true)

describe('records', () => {
  test('any bytes up to the limit come back exactly, and an empty value is a value', async () => {
    const value = randomBytes(MIB)
    expect(await ada.feed(value, 'kv', 'put', 'bytes', '-')).toMatchObject({ status: 0, stdout: '', stderr: '' })
    expect(await ada.feed(randomBytes(MIB + 1), 'kv', 'put', 'bytes', '-')).toMatchObject(failure(1, /1048576 bytes/))
    expect((await bob.run('kv', 'get', 'bytes')).bytes.equals(value)).toBe(true)
    await ada.text('kv', 'put', 'bytes', '')
    expect(await bob.run('kv', 'get', 'bytes')).toMatchObject({ status: 0, stdout: '' })
    await ada.text('kv', 'del', 'bytes')
    expect(await bob.run('kv', 'get', 'bytes')).toMatchObject(failure(3, /"bytes" has no value/))
  })

  test('concurrent versions are reported, and a put with their context resolves them', async () => {
    const { context } = await ada.json('kv', 'put', 'colour', 'grey')
    await Promise.all([
      ada.text('kv', 'put', 'colour', 'red', '--context', context),
      bob.text('kv', 'put', 'colour', 'blue', '--context', ` "${context}"\n`),
    ])
    const { stdout, stderr } = await cyd.run('kv', 'get', 'colour', '--json')
    const both = JSON.parse(stdout)
    expect(stderr).toMatch(/2 concurrent versions.*--context/)
    expect(new Set(valuesOf(both))).toEqual(new Set(['red', 'blue']))

    expect(await cyd.run('kv', 'put', 'shape', 'round', '--context', both.context)).toMatchObject(
      failure(1, /another key/),
    )
    await cyd.text('kv', 'put', 'colour', 'purple', '--context', both.context)
    expect(await ada.run('kv', 'get', 'colour')).toMatchObject({ stdout: 'purple', stderr: '' })
  })

  test('a watch prints a line for each state, expiry included', async () => {
    const watch = bob.spawn('kv', 'watch', 'door', '--json')
    await watch.printed('stdout', /\n/)
    const { context } = await ada.json('kv', 'put', 'door', 'open\nwide')
    await watch.printed('stdout', /\n.*\n/)
    await ada.text('kv', 'put', 'door', 'ajar', '--ttl', '1ms', '--context', context)
    await watch.printed('stdout', /\n\{"versions":\[\]\}\n$/)
    const { status, stdout } = await watch.kill('SIGINT')
    const states = stdout
      .trim()
      .split('\n')
      .map((line) => valuesOf(JSON.parse(line)))
    expect([status, ...states.slice(0, 2)]).toEqual([130, [], ['open\nwide']])
  })
})

describe('spaces', () => {
  test('on a terminal the first space waits until the secret is saved, and asks again after Ctrl-C', async () => {
    const interrupted = onTerminal(lone, 'space', 'create', 'diary')
    await interrupted.printed('stdout', /Type "saved"/)
    interrupted.child.stdin.write('\u0003')
    expect(await interrupted.exited).toMatchObject({ status: 130 })
    expect(await lone.json('space', 'ls')).toEqual([])
    const secret = await lone.text('secret')

    const again = onTerminal(lone, 'space', 'create', 'diary')
    await again.printed('stdout', /Type "saved"/)
    again.child.stdin.write('y\n')
    await again.printed('stdout', /Type "saved"[^]*Type "saved"/)
    again.child.stdin.write(' "Saved"\n')
    expect(await again.exited).toMatchObject({ status: 0, stdout: expect.stringContaining(secret) })
    expect(await lone.run('secret')).toMatchObject(failure(3, /does not keep/))
    expect(await lone.json('space', 'ls')).toMatchObject([{ name: 'diary', public: false, writable: true }])
  })

  test('a read token reads, a write token writes, and keys are listed in order as text', async () => {
    await bob.text('space', 'create', 'Team')
    const [read, write] = await Promise.all([
      bob.text('space', 'share', 'team'),
      bob.text('space', 'share', 'team', '--write'),
    ])
    const keys = ['a/1', 'a/line\nbreak', 'a/日本語', 'a/～', 'a/🙂']
    await Promise.all([...keys, 'b'].map(async (key) => cyd.text('kv', 'put', key, 'v', '--space', write)))

    const token = `"${read.slice(0, 50)}\n${read.slice(50)}"`
    expect(await lone.run('space', 'open', token, 'theirs')).toMatchObject(failure(1, /another ring/))
    expect(await ada.feed(token, 'space', 'open', '-', 'theirs')).toMatchObject({
      stdout: 'private  read-only  theirs\n',
      stderr: expect.stringMatching(/^Run "ringstore secret"[^\n]*\n$/),
    })
    expect(await ada.text('kv', 'ls', 'a/', '--space', 'theirs')).toBe('a/1\n"a/line\\nbreak"\na/日本語\na/～\na/🙂')
    expect(await ada.run('kv', 'del', 'b', '--space', 'theirs')).toMatchObject(failure(1, /read token/))
  })

  test('a token in the wrong place is not repeated in the error', async () => {
    const token = await lone.text('space', 'share', 'diary')
    const mistakes = [
      ['cat', token],
      ['space', 'open', 'name', token],
      ['kv', 'ls', '--space', token.slice(3)],
    ]
    for (const { status, stderr } of await Promise.all(mistakes.map(async (args) => lone.run(...args)))) {
      expect(status).not.toBe(0)
      expect(stderr).not.toContain(token.slice(20, 40))
    }
  })
})

describe('pins', () => {
  test('what was removed can be restored until gc, and after it restore says that it is gone', async () => {
    const path = newFile(randomBytes(100_000))
    const cid = await lone.text('add', path, '--ttl', '1h')
    expect(await lone.text('renew', cid, '--ttl', '30d')).toMatch(/expires in 30d/)
    const row = new RegExp(
      `^([\\da-f]{12}) +${cid} +97.7 KiB +\\d+s +expires in 30d +this node +${basename(path)}$`,
      'm',
    )
    const [, id] = row.exec(await lone.text('ls'))

    await lone.text('rm', cid)
    expect(await pinsNamed(lone, basename(path))).toEqual([])
    expect(await pinsNamed(lone, basename(path), '--all')).toMatchObject([{ state: 'removed' }])
    await lone.text('restore', cid)
    expect((await lone.json('renew', id, '--ttl', 'forever')).pins[0]).not.toHaveProperty('endsAtMs')
    expect(await lone.json('gc')).toMatchObject({ blocks: 0 })

    await lone.text('rm', ` ${id.toUpperCase()} `)
    expect(await lone.json('gc')).toMatchObject({ blocks: 1 })
    expect(await lone.run('restore', id)).toMatchObject(failure(3, /already been reclaimed/))
  })

  test('an add killed half way is listed, is finished by sending only the rest, and after rm leaves the disks', async () => {
    const content = randomBytes(24 * MIB)
    const add = ada.spawn('add', '-', '--name', 'backup')
    const before = await Promise.all([bob, cyd].map(async (node) => (await node.json('status')).storedBytes))
    add.child.stdin.write(content.subarray(0, 18 * MIB))
    for (const [index, node] of [bob, cyd].entries()) {
      await expect.poll(async () => (await node.json('status')).storedBytes - before[index]).toBeGreaterThan(16 * MIB)
    }
    await add.kill()
    expect(await bob.text('ls')).toMatch(/UNFINISHED.*backup/)

    const { sentBytes } = await ada.json('status')
    const cid = await ada.text('add', newFile(content), '--name', 'backup')
    // At most 9 MiB are missing, from each of the two other hosts.
    expect((await ada.json('status')).sentBytes - sentBytes).toBeLessThan(2 * 10 * MIB)
    expect(await pinsNamed(bob, 'backup', '--all')).toMatchObject([
      { state: 'removed' },
      { state: 'kept', cid, sizeBytes: content.length, ours: false },
    ])

    const full = [ada, bob, cyd].map(diskBytes)
    await ada.text('rm', cid)
    for (const [index, node] of [ada, bob, cyd].entries()) {
      await expect.poll(() => full[index] - diskBytes(node)).toBeGreaterThan(20 * MIB)
    }
    expect(JSON.parse(readFileSync(join(ada.dataDir, 'flags.json'), 'utf8'))).toMatchObject({
      flags: { trash: ['1s'] },
    })
  })
})

describe('when devices are lost', () => {
  const [marker, control] = ['private', 'shared'].map((kind) => `${kind}-${randomBytes(8).toString('hex')}`)
  const inSpace = ['--space', marker]
  let secret, privateCid, sharedCid

  beforeAll(async () => {
    const folder = workspace.path(marker)
    mkdirSync(folder)
    writeFileSync(join(folder, marker), marker)
    await ada.text('space', 'create', marker)
    ;[secret, privateCid, sharedCid] = await Promise.all([
      ada.text('secret'),
      ada.text('add', folder, ...inSpace),
      ada.text('add', newFile(control)),
      ada.text('kv', 'put', marker, marker, ...inSpace, '--min-copies', '3'),
      ada.text('kv', 'put', control, 'v', '--min-copies', '3'),
    ])
    await ada.process.kill()
    rmSync(ada.dataDir, { recursive: true })
  })

  test('holders never saw what is in a private space, and the secret alone opens it again', async () => {
    for (const node of [bob, cyd]) expect([holds(node, control), holds(node, marker)]).toEqual([true, false])
    expect(await cyd.run('kv', 'get', marker, ...inSpace)).toMatchObject(failure(3, /recover/))

    const recover = onTerminal(cyd, 'recover')
    await recover.printed('stdout', /Paste the recovery secret/)
    recover.child.stdin.write(`${secret}\n`)
    expect(await recover.exited).toMatchObject({ status: 0, stdout: expect.stringContaining(marker) })
    expect(recover.stdout + ada.process.stderr + cyd.process.stderr).not.toContain(secret.slice(20))
    expect(await cyd.text('kv', 'get', marker, ...inSpace)).toBe(marker)
    expect(await cyd.text('cat', `${privateCid}/${marker}`, ...inSpace)).toBe(marker)
    expect(await cyd.run('secret')).toMatchObject(failure(3, /does not keep/))
    expect(await bob.feed(secret, 'recover', '-')).toMatchObject({ status: 0, stdout: expect.stringMatching(/Team/) })
  })

  test("a dead node's pin can be removed by its id", async () => {
    const { status, stderr } = await bob.run('rm', sharedCid)
    expect(status).toBe(3)
    const [, id] = /by its id: ([\da-f]+)/.exec(stderr)
    expect(await bob.json('rm', id)).toMatchObject({ pins: [{ cid: sharedCid, state: 'removed' }] })
    expect(await cyd.text('ls')).not.toContain(sharedCid)
  })

  test('a list that may be incomplete prints what it found, and is "unavailable"', async () => {
    await bob.process.kill()
    const [shared, own] = await Promise.all([cyd.run('kv', 'ls', 'shared-', '--json'), cyd.run('kv', 'ls', ...inSpace)])
    expect([shared.status, JSON.parse(shared.stdout)]).toMatchObject([4, [{ key: control }]])
    expect(own).toMatchObject({ status: 4, stdout: `${marker}\n` })
  })

  test('the last host refuses a write, unless --min-copies accepts one copy, and then it warns', async () => {
    expect(await cyd.run('kv', 'put', 'k', 'v')).toMatchObject(failure(4, /--min-copies/))
    const warned = { status: 0, stderr: expect.stringMatching(/^warning: .*1 copy/) }
    const one = ['--min-copies', '1']
    const writes = [cyd.run('kv', 'put', 'k', 'v', ...one), cyd.feed('x', 'add', '-', ...one)]
    expect(await Promise.all(writes)).toMatchObject([warned, warned])
  })
})

describe('undoing', () => {
  test('a removed volume is undeleted', async () => {
    await lone.text('volume', 'create', 'undone')
    expect(await lone.text('volume', 'rm', 'undone', '--yes')).toMatch(/volume undelete/)
    await lone.text('volume', 'create', 'undone')
    expect(await lone.run('volume', 'undelete', 'undone')).toMatchObject(failure(1, /new name with --as/))
    expect(await lone.text('volume', 'undelete', 'undone', '--as', 'old')).toMatch(/Brought back "old" as it was/)
  })

  test('a space is rolled back, after asking', async () => {
    await lone.text('space', 'create', 'undone')
    await lone.text('kv', 'put', 'key', 'before', '--space', 'undone')
    const time = new Date().toISOString()
    await lone.text('kv', 'put', 'key', 'after', '--space', 'undone')
    expect(await lone.run('space', 'rollback', 'undone', 'lately')).toMatchObject(failure(2, /is not a time/))
    expect(await lone.run('space', 'rollback', 'undone', '2h ago')).toMatchObject(failure(1, /1 record.*--yes/))
    expect(await lone.json('space', 'rollback', 'undone', time, '--yes')).toMatchObject({ records: 1, lost: 0 })
    expect(await lone.text('kv', 'get', 'key', '--space', 'undone')).toBe('before')
  })
})
