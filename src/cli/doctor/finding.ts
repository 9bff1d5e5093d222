/** One thing that `doctor` has found, in plain words. Only a `problem` keeps the node from working, or puts data at risk. */
export interface Finding {
  level: 'ok' | 'note' | 'problem'
  text: string
  /** What to do about it. */
  advice?: string
}
