name: coding
version: "1.0"
domain: coding
budgets: {max_steps: 60}
user_prompt: v1
