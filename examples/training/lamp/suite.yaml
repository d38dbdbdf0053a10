domain: lamp.py:lamp
budgets: {max_steps: 4}
