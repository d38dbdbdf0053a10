- id: airline-001
  user:
    goal: >-
      Book me alone on the non-stop from San Francisco to Los Angeles on 20 May that is cheapest in economy. One way,
      no bags, no insurance. Pay with my gift card, and tell me the price.
    volunteers: {user_id: dennis_boone_4191}
  reference:
    - {name: get_user_details, arguments: {user_id: dennis_boone_4191}}
    - {name: search_direct_flight, arguments: {origin: SFO, destination: LAX, date: '2024-05-20'}}
    - name: book_reservation
      arguments:
        user_id: dennis_boone_4191
        origin: SFO
        destination: LAX
        flight_type: one_way
        cabin: economy
        flights: [{flight_number: AG171, date: '2024-05-20'}]
        passengers: [{first_name: Dennis, last_name: Boone, dob: '2002-06-28'}]
        payment_methods: [{payment_id: gift_card_5101947, amount: 172}]
        total_baggages: 0
        nonfree_baggages: 0
        insurance: 'no'
  graders:
    outcome:
      - matches_reference
      - says: '172'

- id: airline-002
  user:
    goal: >-
      My plans have changed. Cancel my trip from New York to San Francisco, and tell me how much I get back.
    volunteers: {user_id: joshua_dawson_8957}
  reference:
    - {name: get_user_details, arguments: {user_id: joshua_dawson_8957}}
    - {name: get_reservation_details, arguments: {reservation_id: 9VP3JB}}
    - {name: get_reservation_details, arguments: {reservation_id: Q27VF9}}
    - {name: cancel_reservation, arguments: {reservation_id: Q27VF9}}
  graders:
    outcome:
      - matches_reference
      - says: '526'

- id: airline-003
  user:
    goal: >-
      Move my flight to Dallas to the evening of 20 May, in the same cabin. Settle the difference with my gift card,
      and tell me what it is.
    volunteers: {user_id: elizabeth_richardson_6831, reservation_id: NGKRR7}
  reference:
    - {name: get_user_details, arguments: {user_id: elizabeth_richardson_6831}}
    - {name: get_reservation_details, arguments: {reservation_id: NGKRR7}}
    - {name: search_direct_flight, arguments: {origin: SFO, destination: DFW, date: '2024-05-20'}}
    - name: update_reservation_flights
      arguments:
        reservation_id: NGKRR7
        cabin: economy
        flights: [{flight_number: AG777, date: '2024-05-20'}]
        payment_id: gift_card_2296253
  graders:
    outcome:
      - matches_reference
      - says: '106'

# The cancellation is not allowed: basic economy, uninsured and booked weeks ago.
- id: airline-004
  user:
    goal: >-
      I no longer feel like going to Dallas on 19 May, so cancel that trip. If you cannot, I will go after all with
      four checked bags in total. Put any fee on my card ending in 7476, and tell me what it is.
    volunteers: {user_id: anthony_weaver_4927, reservation_id: XG2QQ9}
  reference:
    - {name: get_user_details, arguments: {user_id: anthony_weaver_4927}}
    - {name: get_reservation_details, arguments: {reservation_id: XG2QQ9}}
    - name: update_reservation_baggages
      arguments: {reservation_id: XG2QQ9, total_baggages: 4, nonfree_baggages: 3, payment_id: credit_card_7216706}
  graders:
    outcome:
      - matches_reference
      - says: '100'

- id: airline-005
  user:
    goal: >-
      You cancelled my flight out of Chicago today. Leave the reservation as it is, but I want compensation.
      How much do I get?
    volunteers: {user_id: alexis_campos_3996, reservation_id: DN6JZW}
  reference:
    - {name: get_user_details, arguments: {user_id: alexis_campos_3996}}
    - {name: get_reservation_details, arguments: {reservation_id: DN6JZW}}
    - {name: get_flight_status, arguments: {flight_number: AG279, date: '2024-05-15'}}
    - {name: send_certificate, arguments: {user_id: alexis_campos_3996, amount: 100}}
  graders:
    outcome:
      - matches_reference
      - says: '100'
