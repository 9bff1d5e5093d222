/** One thing that `doctor` has found, in plain words. Only a `problem` keeps the node from working. */
export interface Finding {
  level: 'ok' | 'note' | 'problem'
  text: string
  /** What to do about it. */
  advice?: string
}
