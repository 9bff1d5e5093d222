/** The first byte of a record's name keeps users' keys apart from Ringstore's own. */
export const AREAS = { user: 0, pin: 1, table: 2, provider: 3, archive: 4, grant: 5 } as const
