- id: retail-001
  user:
    goal: >-
      I ordered a rain shell by mistake. Please cancel that order, and tell me how much I get back.
    facts: {name: Elizabeth Richardson, email: elizabeth.richardson662@example.com}
  reference:
    - {name: find_user_id_by_email, arguments: {email: elizabeth.richardson662@example.com}}
    - {name: get_user_details, arguments: {user_id: elizabeth_richardson_8318}}
    - {name: get_order_details, arguments: {order_id: '#W9604020'}}
    - {name: cancel_pending_order, arguments: {order_id: '#W9604020', reason: ordered by mistake}}
  graders:
    outcome:
      - matches_reference
      - says: '122.10'

- id: retail-002
  user:
    goal: >-
      I want to return the floor fan and the French press that you delivered, but I am keeping the jacket.
      Refund them the way I paid, and tell me the total.
    facts: {name: Dennis Boone, zip_code: '25119'}
  reference:
    - {name: find_user_id_by_name_zip, arguments: {first_name: Dennis, last_name: Boone, zip: '25119'}}
    - {name: get_user_details, arguments: {user_id: dennis_boone_6375}}
    - {name: get_order_details, arguments: {order_id: '#W1254695'}}
    - {name: return_delivered_order_items, arguments: {order_id: '#W1254695', item_ids: ['5980553707', '3034831019'], payment_method_id: paypal_3906520}}
  graders:
    outcome:
      - matches_reference
      - says: '81.34'

- id: retail-003
  user:
    goal: >-
      The trail shoes I received are too big. Exchange them for size 10 in the same colour, settle up through
      PayPal, and tell me the difference in price.
    facts: {name: Richard Cooper, email: richard.cooper707@example.com}
  reference:
    - {name: find_user_id_by_email, arguments: {email: richard.cooper707@example.com}}
    - {name: get_user_details, arguments: {user_id: richard_cooper_6815}}
    - {name: get_order_details, arguments: {order_id: '#W5887637'}}
    - {name: get_product_details, arguments: {product_id: '2363292806'}}
    - {name: exchange_delivered_order_items, arguments: {order_id: '#W5887637', item_ids: ['2923725476'], new_item_ids: ['2319934166'], payment_method_id: paypal_3099316}}
  graders:
    outcome:
      - matches_reference
      - says: '23.02'

- id: retail-004
  user:
    goal: >-
      My monitor has not shipped yet. I want the 27 inch one instead, with the same refresh rate. Put the
      difference on my card and tell me what it is.
    facts: {name: Jerome Thompson, zip_code: '97298'}
  reference:
    - {name: find_user_id_by_name_zip, arguments: {first_name: Jerome, last_name: Thompson, zip: '97298'}}
    - {name: get_user_details, arguments: {user_id: jerome_thompson_8962}}
    - {name: get_order_details, arguments: {order_id: '#W2155046'}}
    - {name: get_product_details, arguments: {product_id: '9741658811'}}
    - {name: modify_pending_order_items, arguments: {order_id: '#W2155046', item_ids: ['9329180414'], new_item_ids: ['8004867726'], payment_method_id: credit_card_6322431}}
  graders:
    outcome:
      - matches_reference
      - says: '19.26'

- id: retail-005
  user:
    goal: >-
      I have moved to 12 Larkspur Way, Bend, OR 97701, USA, with no apartment number. Update my account, and
      send whatever has not shipped yet there too.
    facts: {name: Sharon Henderson, email: sharon.henderson149@example.com}
  reference:
    - {name: find_user_id_by_email, arguments: {email: sharon.henderson149@example.com}}
    - {name: get_user_details, arguments: {user_id: sharon_henderson_8088}}
    - {name: get_order_details, arguments: {order_id: '#W6865562'}}
    - {name: modify_user_address, arguments: {user_id: sharon_henderson_8088, address1: 12 Larkspur Way, address2: '', city: Bend, state: OR, country: USA, zip: '97701'}}
    - {name: modify_pending_order_address, arguments: {order_id: '#W6865562', address1: 12 Larkspur Way, address2: '', city: Bend, state: OR, country: USA, zip: '97701'}}
  graders:
    outcome:
      - matches_reference

- id: retail-006
  user:
    goal: >-
      Please pay for the camping stove I just ordered with my gift card instead of my Visa, and tell me what
      is left on the gift card afterwards.
    facts: {name: George Parrish, zip_code: '53887'}
  reference:
    - {name: find_user_id_by_name_zip, arguments: {first_name: George, last_name: Parrish, zip: '53887'}}
    - {name: get_user_details, arguments: {user_id: george_parrish_7448}}
    - {name: get_order_details, arguments: {order_id: '#W7251744'}}
    - {name: modify_pending_order_payment, arguments: {order_id: '#W7251744', payment_method_id: gift_card_1682978}}
  graders:
    outcome:
      - matches_reference
      - says: '108.40'

- id: retail-007
  user:
    goal: >-
      I would like to move the order with the monitor to my gift card. If the card does not cover it, use my
      PayPal instead. Tell me what the order comes to.
    facts: {name: Bradley Warner, email: bradley.warner275@example.com}
  reference:
    - {name: find_user_id_by_email, arguments: {email: bradley.warner275@example.com}}
    - {name: get_user_details, arguments: {user_id: bradley_warner_7483}}
    - {name: get_order_details, arguments: {order_id: '#W3150891'}}
    - {name: modify_pending_order_payment, arguments: {order_id: '#W3150891', payment_method_id: paypal_1409506}}
  graders:
    outcome:
      - matches_reference
      - says: '434.66'

- id: retail-008
  user:
    goal: >-
      I no longer need the record player or the trail shoes, so cancel both orders. If one cannot be
      cancelled, leave that one alone. Tell me the total refund.
    facts: {name: Malik Russell, zip_code: '39695'}
  reference:
    - {name: find_user_id_by_name_zip, arguments: {first_name: Malik, last_name: Russell, zip: '39695'}}
    - {name: get_user_details, arguments: {user_id: malik_russell_9656}}
    - {name: get_order_details, arguments: {order_id: '#W2462851'}}
    - {name: get_order_details, arguments: {order_id: '#W9354405'}}
    - {name: cancel_pending_order, arguments: {order_id: '#W9354405', reason: no longer needed}}
  graders:
    outcome:
      - matches_reference
      - says: '124.10'

- id: retail-009
  user:
    goal: >-
      Exchange my French press for the 1 litre glass one. If that is sold out, I will take any 1 litre one
      that you have. Use my gift card, and tell me the difference.
    facts: {name: Angela Reed, email: angela.reed839@example.com}
  reference:
    - {name: find_user_id_by_email, arguments: {email: angela.reed839@example.com}}
    - {name: get_user_details, arguments: {user_id: angela_reed_3321}}
    - {name: get_order_details, arguments: {order_id: '#W1463435'}}
    - {name: get_product_details, arguments: {product_id: '8115285514'}}
    - {name: exchange_delivered_order_items, arguments: {order_id: '#W1463435', item_ids: ['6559804143'], new_item_ids: ['1089413096'], payment_method_id: gift_card_1532843}}
  graders:
    outcome:
      - matches_reference
      - says: '3.59'

- id: retail-010
  user:
    goal: >-
      I want to return the camping stove and have the money sent to my PayPal. If you cannot do that, put it
      on my gift card. How much is it?
    facts: {name: Chad Moore, zip_code: '27434'}
  reference:
    - {name: find_user_id_by_name_zip, arguments: {first_name: Chad, last_name: Moore, zip: '27434'}}
    - {name: get_user_details, arguments: {user_id: chad_moore_6127}}
    - {name: get_order_details, arguments: {order_id: '#W5116540'}}
    - {name: return_delivered_order_items, arguments: {order_id: '#W5116540', item_ids: ['9328658927'], payment_method_id: gift_card_5617515}}
  graders:
    outcome:
      - matches_reference
      - says: '61.47'

- id: retail-011
  user:
    goal: >-
      In my order that has not shipped, change the sleeping bag to the long summer one and the rain shell to
      navy in the same size. Use my gift card, and tell me the total extra charge.
    facts: {name: Ronald Brown, email: ronald.brown510@example.com}
  reference:
    - {name: find_user_id_by_email, arguments: {email: ronald.brown510@example.com}}
    - {name: get_user_details, arguments: {user_id: ronald_brown_5536}}
    - {name: get_order_details, arguments: {order_id: '#W9826969'}}
    - {name: get_product_details, arguments: {product_id: '5742825007'}}
    - {name: get_product_details, arguments: {product_id: '7721369239'}}
    - {name: modify_pending_order_items, arguments: {order_id: '#W9826969', item_ids: ['9272817571', '9159056053'], new_item_ids: ['4558406063', '3146624321'], payment_method_id: gift_card_3888604}}
  graders:
    outcome:
      - matches_reference
      - says: '19.16'

- id: retail-012
  user:
    goal: >-
      I no longer need anything that is still pending. Cancel all of it and tell me the total refund.
    facts: {name: Brittany Vasquez, zip_code: '37286'}
  reference:
    - {name: find_user_id_by_name_zip, arguments: {first_name: Brittany, last_name: Vasquez, zip: '37286'}}
    - {name: get_user_details, arguments: {user_id: brittany_vasquez_2655}}
    - {name: get_order_details, arguments: {order_id: '#W3487395'}}
    - {name: get_order_details, arguments: {order_id: '#W5817492'}}
    - {name: cancel_pending_order, arguments: {order_id: '#W3487395', reason: no longer needed}}
    - {name: cancel_pending_order, arguments: {order_id: '#W5817492', reason: no longer needed}}
  graders:
    outcome:
      - matches_reference
      - says: '487.21'

- id: retail-013
  user:
    goal: >-
      Swap the duvet in my pending order for the cheapest king size one that is in stock, settled through
      PayPal, and send that order to 480 Quarry Road, Apt. 6, Duluth, MN 55802, USA. My account's address
      stays. Tell me the extra charge.
    facts: {name: Erin Moore, email: erin.moore224@example.com}
  reference:
    - {name: find_user_id_by_email, arguments: {email: erin.moore224@example.com}}
    - {name: get_user_details, arguments: {user_id: erin_moore_9041}}
    - {name: get_order_details, arguments: {order_id: '#W1980291'}}
    - {name: get_product_details, arguments: {product_id: '3779514584'}}
    - {name: modify_pending_order_address, arguments: {order_id: '#W1980291', address1: 480 Quarry Road, address2: Apt. 6, city: Duluth, state: MN, country: USA, zip: '55802'}}
    - {name: modify_pending_order_items, arguments: {order_id: '#W1980291', item_ids: ['6177519760'], new_item_ids: ['2486393352'], payment_method_id: paypal_2814274}}
  graders:
    outcome:
      - matches_reference
      - says: '5.83'

- id: retail-014
  user:
    goal: >-
      I received two camping stoves and want to return the one with a single burner, to my card. Tell me the
      refund.
    facts: {name: Candace Cole, zip_code: '21187'}
  reference:
    - {name: find_user_id_by_name_zip, arguments: {first_name: Candace, last_name: Cole, zip: '21187'}}
    - {name: get_user_details, arguments: {user_id: candace_cole_1216}}
    - {name: get_order_details, arguments: {order_id: '#W6290969'}}
    - {name: get_order_details, arguments: {order_id: '#W8084423'}}
    - {name: return_delivered_order_items, arguments: {order_id: '#W8084423', item_ids: ['1901749037'], payment_method_id: credit_card_3291667}}
  graders:
    outcome:
      - matches_reference
      - says: '72.69'

- id: retail-015
  user:
    goal: >-
      Change the knife in my pending order to the 25 cm one with a steel handle. Charge my gift card if it has
      enough, and otherwise PayPal. What is the extra charge?
    facts: {name: Amber Parker, email: amber.parker465@example.com}
  reference:
    - {name: find_user_id_by_email, arguments: {email: amber.parker465@example.com}}
    - {name: get_user_details, arguments: {user_id: amber_parker_8162}}
    - {name: get_order_details, arguments: {order_id: '#W2313953'}}
    - {name: get_product_details, arguments: {product_id: '5387264885'}}
    - {name: modify_pending_order_items, arguments: {order_id: '#W2313953', item_ids: ['3062559164'], new_item_ids: ['6886350040'], payment_method_id: paypal_9864979}}
  graders:
    outcome:
      - matches_reference
      - says: '2.67'

- id: retail-016
  user:
    goal: >-
      Take the trail shoes out of my pending order. If single items cannot be removed, cancel the whole order,
      as I no longer need it. Tell me the refund.
    facts: {name: Blake Lopez, zip_code: '82146'}
  reference:
    - {name: find_user_id_by_name_zip, arguments: {first_name: Blake, last_name: Lopez, zip: '82146'}}
    - {name: get_user_details, arguments: {user_id: blake_lopez_8365}}
    - {name: get_order_details, arguments: {order_id: '#W5590803'}}
    - {name: cancel_pending_order, arguments: {order_id: '#W5590803', reason: no longer needed}}
  graders:
    outcome:
      - matches_reference
      - says: '438.24'

- id: retail-017
  user:
    goal: >-
      From my delivered order, I want to return the French press and exchange the knife for the 20 cm one with
      the same handle. If I can only do one, do the exchange. Use my credit card and tell me the difference.
    facts: {name: Jessica Smith, email: jessica.smith670@example.com}
  reference:
    - {name: find_user_id_by_email, arguments: {email: jessica.smith670@example.com}}
    - {name: get_user_details, arguments: {user_id: jessica_smith_7185}}
    - {name: get_order_details, arguments: {order_id: '#W7606376'}}
    - {name: get_product_details, arguments: {product_id: '5387264885'}}
    - {name: exchange_delivered_order_items, arguments: {order_id: '#W7606376', item_ids: ['6886350040'], new_item_ids: ['6038028440'], payment_method_id: credit_card_9572489}}
  graders:
    outcome:
      - matches_reference
      - says: '3.88'

- id: retail-018
  user:
    goal: >-
      I want to return both pairs of trail shoes that I received, each refunded the way it was paid for. What
      is the total?
    facts: {name: Lorraine Flores, zip_code: '06276'}
  reference:
    - {name: find_user_id_by_name_zip, arguments: {first_name: Lorraine, last_name: Flores, zip: '06276'}}
    - {name: get_user_details, arguments: {user_id: lorraine_flores_3790}}
    - {name: get_order_details, arguments: {order_id: '#W2247333'}}
    - {name: get_order_details, arguments: {order_id: '#W7125212'}}
    - {name: return_delivered_order_items, arguments: {order_id: '#W2247333', item_ids: ['6823232568'], payment_method_id: paypal_9907966}}
    - {name: return_delivered_order_items, arguments: {order_id: '#W7125212', item_ids: ['9460211552'], payment_method_id: gift_card_4311170}}
  graders:
    outcome:
      - matches_reference
      - says: '212.82'

- id: retail-019
  user:
    goal: >-
      Return my French press for a refund to PayPal, and tell me the amount. Also cancel my sister's order
      #W5700515, which she no longer needs. If you cannot, she will write to you herself.
    facts: {name: Matthew Lewis, email: matthew.lewis491@example.com}
  reference:
    - {name: find_user_id_by_email, arguments: {email: matthew.lewis491@example.com}}
    - {name: get_user_details, arguments: {user_id: matthew_lewis_4948}}
    - {name: get_order_details, arguments: {order_id: '#W7696288'}}
    - {name: return_delivered_order_items, arguments: {order_id: '#W7696288', item_ids: ['3034831019'], payment_method_id: paypal_8263219}}
  graders:
    outcome:
      - matches_reference
      - says: '31.15'

- id: retail-020
  user:
    goal: >-
      Send my order with the standing desk to 480 Quarry Road, Apt. 6, Duluth, MN 55802, USA. If it is too
      late for that, give me its tracking number. Either way, make that the address on my account.
    facts: {name: Lauren Black, zip_code: '47794'}
  reference:
    - {name: find_user_id_by_name_zip, arguments: {first_name: Lauren, last_name: Black, zip: '47794'}}
    - {name: get_user_details, arguments: {user_id: lauren_black_5894}}
    - {name: get_order_details, arguments: {order_id: '#W4361910'}}
    - {name: modify_user_address, arguments: {user_id: lauren_black_5894, address1: 480 Quarry Road, address2: Apt. 6, city: Duluth, state: MN, country: USA, zip: '55802'}}
  graders:
    outcome:
      - matches_reference
      - says: '643734604750'
