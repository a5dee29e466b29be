// The page's language, and its sentences, which the service reads from Hutch's one catalogue.

/** @typedef {Record<string, string | number>} Values */

/** `en` or `zh`. Every call to the service names it in `Accept-Language`. */
export let language = 'en'
/** Whether HUTCH_LANGUAGE has decided, so that the user can't switch here. */
export let languageIsFixed = false
/** @type {Map<string, string>} */
let sentences = new Map()

/** @param {string} wanted */
async function load(wanted) {
  const response = await fetch('/words.json', { headers: { 'Accept-Language': wanted }, credentials: 'omit' })
  const words = await response.json()
  language = words.language
  languageIsFixed = words.fixed
  sentences = new Map(Object.entries(words.sentences))
  document.documentElement.lang = language === 'zh' ? 'zh-CN' : 'en'
}

/** Redraw the page once this has settled. If the service can't be reached, the language stays. */
export async function switchLanguage() {
  const other = language === 'en' ? 'zh' : 'en'
  localStorage.setItem('language', other)
  await load(other).catch(console.warn)
}

/** @type {(text: string, values: Values) => string} */
const fill = (text, values) => text.replace(/\{(\w+)\}/g, (whole, name) => String(values[name] ?? whole))

/**
 * The sentence in the page's language, with `values` in its `{placeholders}`.
 * @type {(sentence: string, values?: Values) => string}
 */
export const t = (sentence, values = {}) => fill(sentences.get(sentence) ?? sentence, values)

/**
 * Like `t`, in the form that suits the number. `{count}` stands for it.
 * @type {(singular: string, plural: string, count: number, values?: Values) => string}
 */
export const tn = (singular, plural, count, values = {}) =>
  fill(sentences.get(singular) ?? (count === 1 ? singular : plural), { count: count.toLocaleString(language), ...values })

/**
 * Marks a constant for the catalogue. `t(constant)` translates it where it is shown.
 * @type {(sentence: string) => string}
 */
export const N_ = (sentence) => sentence

/** @param {number} seconds */
export function when(seconds) {
  return new Date(seconds * 1000).toLocaleString(language, { month: 'short', day: 'numeric', hour: 'numeric', minute: '2-digit' })
}

const wanted = [localStorage.getItem('language'), ...navigator.languages.map((tag) => tag.split('-')[0])]
await load(wanted.find((name) => name === 'en' || name === 'zh') ?? 'en').catch(console.warn)
