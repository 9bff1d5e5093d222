import type { Context } from './context.ts'
import { jsonText, print } from './output.ts'

/** Prints lines, or a JSON array, as the items arrive, so that a list of any length takes no memory. */
export class ListPrinter<Item extends object> {
  private readonly json: boolean
  private readonly lineFor: (item: Item) => string
  private count = 0

  constructor({ json }: Pick<Context, 'json'>, lineFor: (item: Item) => string) {
    this.json = json
    this.lineFor = lineFor
  }

  async add(item: Item): Promise<void> {
    await print(this.json ? `${this.count++ === 0 ? '[' : ','}\n${jsonText(item)}` : `${this.lineFor(item)}\n`)
  }

  async end(): Promise<void> {
    if (this.json) await print(this.count === 0 ? '[]\n' : '\n]\n')
  }
}
