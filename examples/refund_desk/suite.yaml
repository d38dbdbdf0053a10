domain: desk.py:desk
version: "1"
user: scripted
budgets: {max_steps: 30}
