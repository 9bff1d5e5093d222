// What only local spaces need. They use most of `extras.ts` anyway, and naming all of it here keeps a bundler from
// cutting the code that the two share with the first bundle into many small files.
export * from './extras.ts'
export { LocalSpaces } from '../local/local-spaces.ts'
