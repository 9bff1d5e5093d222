import { UnavailableError } from '../errors.ts'
import { MAX_WAITING_CALLS } from '../limits.ts'

interface Waiter {
  amount: number
  admit(): void
  next?: Waiter
}

/** Bounds how much work is under way. The rest waits in order. One job may exceed the whole budget, alone. */
export class Budget {
  private spent = 0
  private waiting = 0
  private first: Waiter | undefined
  private last: Waiter | undefined

  constructor(private readonly total: number) {}

  get idle(): boolean {
    return this.spent === 0
  }

  async run<T>(amount: number, job: () => Promise<T>): Promise<T> {
    if (this.first === undefined && this.fits(amount)) this.spent += amount
    else await this.queue(amount)
    try {
      return await job()
    } finally {
      this.spent -= amount
      this.admitWaiters()
    }
  }

  private fits(amount: number): boolean {
    return this.spent === 0 || this.spent + amount <= this.total
  }

  private queue(amount: number): Promise<void> {
    if (this.waiting >= MAX_WAITING_CALLS) {
      throw new UnavailableError(`${MAX_WAITING_CALLS} calls are already waiting. Start fewer at once.`)
    }
    this.waiting++
    return new Promise((admit) => {
      const waiter = { amount, admit }
      if (this.first === undefined) this.first = waiter
      else this.last!.next = waiter
      this.last = waiter
    })
  }

  private admitWaiters(): void {
    for (; this.first !== undefined && this.fits(this.first.amount); this.first = this.first.next) {
      this.spent += this.first.amount
      this.waiting--
      this.first.admit()
    }
    if (this.first === undefined) this.last = undefined
  }
}
