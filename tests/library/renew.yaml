id: renew
user: {goal: Keep the atlas two more weeks, facts: {card: "40112"}}
reference:
  - {name: check_card, arguments: {card: "40112"}}
  - {name: renew, arguments: {loan_id: L7, weeks: 2}}
graders:
  outcome:
    - matches_reference
    - says: 5
