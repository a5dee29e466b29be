<script>
  const questions = [
    { text: 'Capital of France?', options: ['Paris', 'Lyon'], answer: 'Paris' },
    { text: 'Capital of Japan?', options: ['Osaka', 'Tokyo'], answer: 'Tokyo' },
    { text: 'Capital of Canada?', options: ['Ottawa', 'Toronto'], answer: 'Ottawa' },
  ]
  let at = $state(0), score = $state(0), best = $state(Number(localStorage.best ?? 0))

  function choose(option) {
    if (option === questions[at].answer) score += 1
    at += 1
    if (at === questions.length) localStorage.best = best = Math.max(best, score)
  }
  function restart() {
    at = 0
    score = 0
  }
</script>

<h1>Capitals quiz</h1>
<p>Best score: {best}</p>
{#if at < questions.length}
  <p>Question {at + 1} of {questions.length}</p>
  <h2>{questions[at].text}</h2>
  {#each questions[at].options as option}<button onclick={() => choose(option)}>{option}</button>{/each}
{:else}
  <h2>You scored {score} of {questions.length}</h2>
  <button onclick={restart}>Play again</button>
{/if}
