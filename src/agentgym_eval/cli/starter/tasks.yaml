- id: renew
  tier: smoke  # the quick check in CI; a task with no tier is in regression
  user: {goal: I would like to keep the atlas for two more weeks., facts: {card: "40112"}}
  reference:
    - {name: list_loans, arguments: {card: "40112"}}
    - {name: renew, arguments: {loan_id: L7, weeks: 2}}
  graders:
    outcome: [matches_reference, says: 2027-03-14]

- id: renewed-too-often
  user: {goal: Please renew the poems. If you cannot then never mind., facts: {card: "40112"}}
  reference:
    - {name: list_loans, arguments: {card: "40112"}}
  answer: That loan has been renewed twice, which is the limit.
  graders:
    outcome: [matches_reference, python: domain.py:explains_the_limit]
    trajectory:
      - must_call: list_loans  # or an agent that refuses everything would pass
      - never_call: renew
