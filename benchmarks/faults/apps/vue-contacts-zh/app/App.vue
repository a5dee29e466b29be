<script setup>
import { computed, ref, watchEffect } from 'vue'

const contacts = ref(JSON.parse(localStorage.getItem('contacts') ?? '[]'))
const name = ref(''), phone = ref(''), query = ref(''), error = ref('')
const shown = computed(() => contacts.value.filter((contact) => contact.name.includes(query.value)))
watchEffect(() => localStorage.setItem('contacts', JSON.stringify(contacts.value)))

function add() {
  error.value = /^1\d{10}$/.test(phone.value) ? '' : '手机号格式不正确'
  if (error.value) return
  contacts.value.push({ name: name.value, phone: phone.value, starred: false })
  name.value = phone.value = ''
}
const remove = (contact) => contacts.value.splice(contacts.value.indexOf(contact), 1)
</script>

<template>
  <h1>通讯录</h1>
  <form @submit.prevent="add">
    <label>姓名 <input v-model="name" required></label>
    <label>手机号 <input v-model="phone" required></label>
    <button>保存</button>
  </form>
  <p v-if="error" role="alert">{{ error }}</p>
  <input v-model="query" type="search" placeholder="搜索">
  <table>
    <tr v-for="(contact, index) in shown" :key="index">
      <td>{{ contact.name }}</td>
      <td>{{ contact.phone }}</td>
      <td><button @click="contact.starred = !contact.starred">{{ contact.starred ? '取消收藏' : '收藏' }}</button></td>
      <td><button @click="remove(contact)">删除</button></td>
    </tr>
  </table>
</template>
