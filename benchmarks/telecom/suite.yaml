name: telecom
version: "0.1"
domain: telecom
budgets: {max_steps: 60}
user_prompt: v1
user:
  - {id: openai/gpt-6-luna, reasoning: {effort: none}}
  - {id: anthropic/claude-haiku-5-5, thinking: {type: disabled}}
