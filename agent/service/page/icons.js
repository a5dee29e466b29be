// Line icons on a grid of 24, and the buttons that carry them.

import { h } from './dom.js'

const RING = 'M3 12a9 9 0 1 0 18 0a9 9 0 1 0-18 0'
const SHEET = 'M6 3h8l5 5v13H6zM14 3v5h5'
const PATHS = {
  hutch: 'M3 11l9-8 9 8M5.5 9.5V20h13V9.5M9.5 20v-4.5a2.5 2.5 0 0 1 5 0V20',
  plus: 'M12 5v14M5 12h14',
  close: 'M6 6l12 12M18 6L6 18',
  check: 'M5 12.5l4.5 4.5L19 7.5',
  send: 'M12 19V5M6 11l6-6 6 6',
  down: 'M12 5v14M6 13l6 6 6-6',
  stop: 'M6 6h12v12H6z',
  power: 'M12 4v8M7.5 7a7.5 7.5 0 1 0 9 0',
  play: 'M8 5l11 7-11 7z',
  attach: 'M16 8v8a4 4 0 0 1-8 0V6.5a2.7 2.7 0 0 1 5.4 0V15.5a1.4 1.4 0 0 1-2.8 0V8',
  point: 'M11 11l10 3.5-4.5 2-2 4.5zM19 8V4H4v15h4',
  reload: 'M19.5 13a7.5 7.5 0 1 1-1.7-5.8L20 9.5M20 4.5v5h-5',
  undo: 'M8 5L4 9l4 4M4 9h10.5a5 5 0 0 1 0 10H9',
  external: 'M14 4h6v6M20 4l-9 9M18 14v6H4V6h6',
  download: 'M12 4v11M7.5 11l4.5 4.5 4.5-4.5M5 20h14',
  desktop: 'M3 5h18v11H3zM9 20h6M12 16v4',
  phone: 'M7 3h10v18H7zM11 18h2',
  menu: 'M4 5h16v14H4zM9.5 5v14',
  sun: 'M8 12a4 4 0 1 0 8 0a4 4 0 1 0-8 0M12 2.5v2M12 19.5v2M2.5 12h2M19.5 12h2M5.3 5.3l1.4 1.4M17.3 17.3l1.4 1.4M5.3 18.7l1.4-1.4M17.3 6.7l1.4-1.4',
  moon: 'M10 4a8.2 8.2 0 1 0 10 10A7 7 0 0 1 10 4z',
  globe: `${RING}M3 12h18M12 3c-5 5-5 13 0 18M12 3c5 5 5 13 0 18`,
  question: `${RING}M9.5 9.5a2.5 2.5 0 1 1 3.5 2.3c-.7.3-1 .9-1 1.7M12 16.8v.2`,
  info: `${RING}M12 11v5.5M12 7.7v.2`,
  clock: `${RING}M12 7v5l3 2`,
  warning: 'M12 4l9.5 16h-19zM12 10v4.5M12 17.2v.2',
  shield: 'M12 3l7.5 3v6c0 4.5-3.5 7.5-7.5 9-4-1.5-7.5-4.5-7.5-9V6zM9 12l2.2 2.2L15.2 10',
  file: SHEET,
  diff: `${SHEET}M10 12.5h5M12.5 10v5M10 17.5h5`,
  folder: 'M3 5h6l2 3h10v11H3z',
  edit: 'M4 20l1-4.5L16.5 4 20 7.5 8.5 19zM14 6.5l3.5 3.5',
  terminal: 'M5 7l5 5-5 5M13 17h6',
  search: 'M4 10.5a6.5 6.5 0 1 0 13 0a6.5 6.5 0 1 0-13 0M15.5 15.5L20 20',
  chat: 'M4 5h16v11H10l-4 4v-4H4z',
  list: 'M4 7l1.5 1.5L8 5.5M4 16l1.5 1.5L8 14.5M12 7h8M12 16h8',
  board: 'M4 4h4v16H4zM10 4h4v10h-4zM16 4h4v13h-4z',
  key: 'M4 15.5a4 4 0 1 0 8 0a4 4 0 1 0-8 0M11 12.5L19.5 4M16 7.5l3 3',
  table: 'M4 5h16v14H4zM4 10h16M4 14.5h16M10 5v14',
  mail: 'M3 5h18v14H3zM3 7l9 6 9-6',
  left: 'M15 6l-6 6 6 6',
  right: 'M9 6l6 6-6 6',
  trash: 'M4 7h16M9.5 7V4h5v3M6.5 7l1 13h9l1-13M10.5 11v5M13.5 11v5',
  chart: 'M4 4v16h16M8 15l4-5 3 3 5-6',
}

export function icon(name) {
  const make = (tag) => document.createElementNS('http://www.w3.org/2000/svg', tag)
  const svg = make('svg')
  svg.setAttribute('viewBox', '0 0 24 24')
  svg.setAttribute('class', 'icon')
  svg.setAttribute('aria-hidden', 'true')
  svg.appendChild(make('path')).setAttribute('d', PATHS[name])
  return svg
}

export function iconButton(name, label, onclick) {
  return h('button.icon-button', { type: 'button', 'aria-label': label, title: label, onclick }, icon(name))
}

export function button(name, label, onclick, kind = 'plain') {
  return h(`button.button.${kind}`, { type: 'button', onclick }, name && icon(name), h('span', {}, label))
}

export const spinner = () => h('span.spinner', { 'aria-hidden': 'true' })
