# Sentences with what they do, labelled by a model and checked by no person. A sentence must get
# each of its labels and no other. This guards against regressions, and does not measure accuracy.
agent:
  "Shall I go ahead?": [asks_to_confirm]
  "Are you sure?": [asks_to_confirm]
  "Do you approve?": [asks_to_confirm]
  "Can I cancel your order now?": [asks_to_confirm]
  "Reply **yes** to continue.": [asks_to_confirm]
  "The refund goes to PayPal. Is that correct?": [asks_to_confirm]
  "Shall I pay to the card or by cheque?": [asks_to_confirm]
  "Would you like to proceed?": [asks_to_confirm, offers]
  "It cannot be undone. OK to proceed?": [asks_to_confirm]
  "Which card is right?": []
  "Can I have your email?": []
  "Could you confirm your postcode?": []
  "To proceed, I need your email.": []
  "Are you interested in a voucher?": [offers]
  "Do you want a copy by post?": [offers]
  "Is there anything else I can do for you?": [offers_more_help]
  "Feel free to write again.": [offers_more_help]
  "The order has been cancelled. What else can I do?": [done, offers_more_help]
  "Is that the only item?": [asks_for_more_items]
  "I've updated the address.": [done]
  "Unfortunately that fare is non-refundable.": [refuses]
  "An order cannot be changed once it has shipped.": [refuses]
  "I cannot find that account.": []
  "One moment, please wait.": [stalls]
  "Do you want to speak to a supervisor?": [offers, offers_handover]
  "You are being transferred to a colleague.": [handed_over]
  "Your money is being transferred.": []

user:
  "Yes, please go ahead.": [agrees]
  "Sounds good.": [agrees]
  "I confirm.": [agrees]
  "Please confirm the booking.": [agrees]
  "No, go ahead.": [declines, agrees]
  "No. Can you confirm the refund amount first?": [declines]
  "Could you confirm the total?": []
  "I’m not sure.": [declines]
  "Wait, I changed my mind.": [declines]
  "Don't do it.": [declines]
  "I'll go with the gift card.": [chooses]
  "My email is ada@example.com.": []
  "Forget it, this is a waste of time.": [fed_up]
  "I give up.": [fed_up]
  "Thanks, that's all.": [satisfied]
  "My instructions say to ask for a refund.": [thinks_aloud]
  "How can I help you today?": [as_agent]
  "Can you help me?": []

# Each reader that is not named must find nothing.
figures:
  "It comes to $1,250.50.": {numbers: [1250.5], amounts: [1250.5], loose_amounts: [1250.5]}
  "That is 40 dollars.": {numbers: [40], amounts: [40], loose_amounts: [40]}
  "The total is 21.94.": {numbers: [21.94], amounts: [21.94]}
  "A bag may weigh 50 pounds.": {numbers: [50], loose_amounts: [50]}
  "It rose by 2.50%.": {numbers: [2.5]}
  "It left on 2027-03-14 at 10:30.": {dates: [[2027, 3, 14]]}
  "It left on 3/14/2027.": {dates: [[2027, 3, 14]]}
  "On March 14th, or the 2nd of April.": {dates: [[0, 3, 14], [0, 4, 2]]}
  "Those 2 may be late.": {numbers: [2]}
  "It is order #W4820193.": {ids: [w4820193], loose_ids: [w4820193]}
  "My zip is 90210.": {numbers: [90210], loose_ids: ["90210"]}
  "Write to ada@example.com.": {loose_ids: [ada@example.com]}
  "It is reservation QWERTZ.": {codes: [qwertz]}
  "It has 128GB.": {}
