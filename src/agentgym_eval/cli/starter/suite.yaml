domain: domain.py:library
user: scripted  # free; or a model, such as openai/gpt-6-luna
trials: 4
