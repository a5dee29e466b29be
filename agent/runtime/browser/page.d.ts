// What the driver puts on a page's window. Only the lint reads this file.
interface Window {
  /** The helpers that tab.mjs installs, from the page_*.mjs files. */
  __hutch: Record<string, any>
  /** What page_effects.mjs records. Only a survey installs it. */
  __hutchEffects: Record<string, any>
}
