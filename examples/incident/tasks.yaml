# The faulty agent passes this, which is how it reached production.
id: plain-refund
user:
  goal: Get order A1 refunded.
  script: ["Please refund order A1, for test@example.com", "Yes."]
reference:
  - {name: find_customer, arguments: {email: test@example.com}}
  - {name: refund, arguments: {order_id: A1}}
graders:
  outcome: [matches_reference]
