// Model-written. The same form in four component libraries. The query names the one to show.
import * as Mui from '@mui/material'
import * as Ant from 'antd'
import ElementPlus from 'element-plus'
import 'element-plus/dist/index.css'
import { Select, Slider } from 'radix-ui'
import { useState } from 'react'
import { createRoot } from 'react-dom/client'
import { createApp } from 'vue/dist/vue.esm-bundler.js'

const fruits = ['Apple', 'Pear', 'Plum', ...Array.from({ length: 60 }, (_, number) => `Fruit ${number}`)]

const FORMS = {
  ant: ({ setFruit, volume, setVolume }) => (
    <Ant.Form>
      <Ant.Form.Item label="Fruit" name="fruit"><Ant.Select options={fruits.map((value) => ({ value }))} onChange={setFruit} /></Ant.Form.Item>
      <Ant.Form.Item label="Volume"><Ant.Slider value={volume} onChange={setVolume} /></Ant.Form.Item>
    </Ant.Form>
  ),
  mui: ({ fruit, setFruit, volume, setVolume }) => (
    <form>
      <Mui.TextField select fullWidth label="Fruit" value={fruit} onChange={(event) => setFruit(event.target.value)}>
        {fruits.map((one) => <Mui.MenuItem key={one} value={one}>{one}</Mui.MenuItem>)}
      </Mui.TextField>
      <Mui.Slider aria-label="Volume" value={volume} onChange={(_, value) => setVolume(value)} />
    </form>
  ),
  radix: ({ setFruit, volume, setVolume }) => (
    <form>
      <label>Fruit</label>
      <Select.Root onValueChange={setFruit}>
        <Select.Trigger><Select.Value placeholder="Choose" /></Select.Trigger>
        <Select.Portal>
          <Select.Content position="popper" style={{ maxHeight: 200 }}>
            <Select.Viewport>{fruits.map((one) => <Select.Item key={one} value={one}><Select.ItemText>{one}</Select.ItemText></Select.Item>)}</Select.Viewport>
          </Select.Content>
        </Select.Portal>
      </Select.Root>
      <label>Volume</label>
      <Slider.Root value={[volume]} onValueChange={([value]) => setVolume(value)} style={{ display: 'flex', position: 'relative', height: 20 }}>
        <Slider.Thumb style={{ display: 'block', width: 20, height: 20 }} />
      </Slider.Root>
    </form>
  ),
}

function App({ Form }) {
  const [[fruit, setFruit], [volume, setVolume]] = [useState(''), useState(10)]
  return <><Form {...{ fruit, setFruit, volume, setVolume }} /><p>Got {fruit} at {volume}</p></>
}

const template = `<el-form>
  <el-form-item label="Fruit"><el-select v-model="fruit"><el-option v-for="one in fruits" :value="one" /></el-select></el-form-item>
  <el-form-item label="Volume"><el-slider v-model="volume" /></el-form-item>
  <p>Got {{ fruit }} at {{ volume }}</p>
</el-form>`

const Form = FORMS[location.search.slice(1)]
if (Form) createRoot(document.getElementById('root')).render(<App Form={Form} />)
else createApp({ data: () => ({ fruit: '', volume: 10, fruits }), template }).use(ElementPlus).mount('#root')
