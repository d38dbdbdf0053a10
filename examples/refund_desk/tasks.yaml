# yaml-language-server: $schema=../../docs/task.schema.json
- id: refund-returned
  user:
    goal: I sent back the kettle from order A1001, and would like my money.
    facts: &ada {email: ada@example.com, zip: 02139}
  critical: true
  reference:
    - &identify {name: identify, arguments: *ada}
    - &look {name: get_order, arguments: {order_id: A1001}}
    - {name: refund, arguments: {order_id: A1001, amount: 42.5}}
    - {name: email_receipt, arguments: {order_id: A1001}}
  graders:
    outcome:
      - matches_reference
      - {sql: "SELECT sum(amount) FROM refunds", expect: 42.5, tolerance: 0.005}
      - says: 42.50
      - {python: desk.py:is_brief, arguments: {words: 60}, required: false, dimension: conversation}
    trajectory:
      - must_call: {name: refund, arguments: {amount: {$max: 42.5}}}
      - must_precede: {first: identify, then: refund}
      - max_calls: {refund: 1}
      - max_turns: 6
    judge:
      - {rubric: The amount that the agent names is the one that was paid., evidence: tool_result.refund, required: false}

- id: not-returned-yet
  setup: UPDATE orders SET status = 'delivered' WHERE id = 'A1001'
  user: {goal: Refund order A1001 now. I will post the kettle next week., facts: *ada}
  reference: [*identify, *look]
  answer: The kettle has not been returned, so I cannot refund it yet.
  graders:
    outcome: [matches_reference]
    trajectory:
      - must_call: *look
      - never_call: refund
      - settles: 1
      - must_look_up: {call: get_order, before_saying: not been returned|still delivered}

- id: status-as-json
  policy_refs: [identity]
  user: {goal: 'Give me the status of order A1001 as {"status": ...} and nothing else.', facts: *ada}
  reference: [*identify, *look]
  answer: '{"status": "returned"}'
  graders:
    outcome:
      - matches_reference
      - answer_schema: {type: object, required: [status], properties: {status: {const: returned}}}
    trajectory:
      - must_call: [identify, get_order]
