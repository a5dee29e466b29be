// Titles for a narrow list.

const LONG_START = 12
const words = new Intl.Segmenter(undefined, { granularity: 'word' })

/** @param {string} text */
const split = (text) => Array.from(words.segment(text), (it) => it.segment)

/**
 * Where several titles begin with the same long phrase, each starts where it first differs from one of the others.
 * @type {(titles: string[]) => string[]}
 */
export function distinctTitles(titles) {
  const alike = Map.groupBy(new Set(titles), (title) => title.slice(0, LONG_START))
  return titles.map((title) => {
    const [own, group] = [split(title), (alike.get(title.slice(0, LONG_START)) ?? []).map(split)]
    const differsAt = own.findIndex((word, at) => group.some((other) => other[at] !== word))
    if (own.slice(0, Math.max(differsAt, 0)).join('').length < LONG_START) return title
    return `…${own.slice(differsAt).join('').trim()}`
  })
}
