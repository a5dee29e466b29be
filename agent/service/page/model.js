// The form that connects a model. The key only ever travels from here to the service.

import { getJson, put } from './api.js'
import { ask, labelled } from './dialogs.js'
import { fill, h } from './dom.js'
import { N_, language, t } from './language.js'

const PROVIDERS = [
  { name: N_('Qwen (Alibaba Cloud, China)'), url: 'https://dashscope.aliyuncs.com/compatible-mode/v1', model: 'qwen3-coder-plus', keys: 'https://bailian.console.aliyun.com/' },
  { name: N_('Qwen (Alibaba Cloud, international)'), url: 'https://dashscope-intl.aliyuncs.com/compatible-mode/v1', model: 'qwen3-coder-plus', keys: 'https://modelstudio.console.alibabacloud.com/' },
  { name: 'DeepSeek', url: 'https://api.deepseek.com', model: 'deepseek-v4-pro', keys: 'https://platform.deepseek.com/api_keys' },
  { name: 'Kimi', url: 'https://api.moonshot.cn/v1', model: 'kimi-k3', keys: 'https://platform.moonshot.cn/' },
  { name: 'OpenAI', url: 'https://api.openai.com/v1', model: 'gpt-5.5', keys: 'https://platform.openai.com/api-keys' },
  { name: 'Claude', url: 'https://api.anthropic.com/v1', model: 'claude-sonnet-5', keys: 'https://console.anthropic.com/' },
  { name: 'OpenRouter', url: 'https://openrouter.ai/api/v1', model: 'qwen/qwen3-coder', keys: 'https://openrouter.ai/keys' },
  { name: N_('Ollama, on this computer'), url: 'http://localhost:11434/v1', model: 'qwen3-coder', keys: '' },
  { name: N_('Another that is OpenAI-compatible'), url: '', model: '', keys: '' },
]

/** Announces `change` when a model has been connected. */
export const modelChanges = new EventTarget()

/** Resolves to whether a model was connected. */
export async function connectModel() {
  const present = await getJson('model')
  const field = { required: true, autocomplete: 'off', autocapitalize: 'off', spellcheck: 'false' }
  const provider = h('select.field', { onchange: choose }, PROVIDERS.map((it) => h('option', { value: it.url }, t(it.name))))
  const address = h('input.field', { ...field, type: 'url', placeholder: 'https://…/v1', oninput: drawKey })
  const name = h('input.field', field)
  const key = h('input.field', { ...field, type: 'password', required: false, autofocus: true })
  const keyHint = h('small')
  const chosen = () => PROVIDERS[provider.selectedIndex]

  function choose() {
    address.value = chosen().url
    name.value = chosen().model
    key.value = '' // It was typed for another provider.
    drawKey()
  }

  function drawKey() {
    const keepsKey = present.has_key && address.value.replace(/\/$/, '') === present.base_url
    key.placeholder = keepsKey ? t('Leave this empty to keep the present key') : ''
    key.required = Boolean(chosen().keys) && !keepsKey
    const link = h('a', { href: chosen().keys, target: '_blank', rel: 'noopener noreferrer' }, t('Get a key from the provider'))
    fill(keyHint, chosen().keys ? link : t('A server on this computer may need no key.'))
  }

  if (present.name) {
    provider.value = PROVIDERS.some((it) => it.url === present.base_url) ? present.base_url : ''
    address.value = present.base_url
    name.value = present.name
    drawKey()
  } else {
    provider.selectedIndex = language === 'zh' ? 0 : 1
    choose()
  }

  const saved = await ask({
    title: t('Connect a model'),
    content: [
      labelled(t('Provider'), provider),
      h('.entry', {}, labelled(t('API key'), key), keyHint),
      labelled(t('Model'), name),
      labelled(t('Address'), address),
      h('small', {}, t('Hutch sends one small request to test it. The key is saved on this computer, where only you can read it.')),
    ],
    yes: t('Test and save'),
    submit: () => put('model', { name: name.value, base_url: address.value, key: key.value }),
  })
  if (!saved) return false
  modelChanges.dispatchEvent(new Event('change'))
  if (saved.overridden_by) {
    const note = t('It is used until Hutch is closed. After that, the model that is set in {place} is used again.', { place: saved.overridden_by })
    await ask({ title: t('The model is connected'), content: h('p', {}, note), yes: t('Close'), canCancel: false })
  }
  return true
}
