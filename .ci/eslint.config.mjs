import js from '@eslint/js'
import globals from 'globals'

// One file can hold code for Node and code that it sends to a page.
export default [js.configs.recommended, { languageOptions: { globals: { ...globals.node, ...globals.browser } } }]
