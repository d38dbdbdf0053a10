name: returns
version: "2"
domain: returns
generated: true
budgets: {max_steps: 200}
user_prompt: v1
user:
  - {id: openai/gpt-6-luna, reasoning: {effort: none}}
  - {id: anthropic/claude-haiku-5-5, thinking: {type: disabled}}
