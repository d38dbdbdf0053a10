# Model-labelled cases for the reader of language. The reader was tuned on them.
# Under `says`, " // " separates the agent's messages, and "> " starts one of the user's.

figures:
  "It comes to $1,250.50.": 1250.50 money
  "That is 40 dollars, or forty bucks.": 40 money, 40 money
  "USD 54, USD54, 54 USD and US$54": 54 money, 54 money, 54 money, 54 money
  "1.234,50 € und 1 234,50 € und 1.234 €": 1234.50 money, 1234.50 money, 1234 money
  "₹1,23,456 and CHF 1'250": 123456 money, 1250 money
  "$1.2k, $2 million, $.75, 75 cents": 1200 money, 2000000 money, 0.75 money, 0.75 money
  "fifty-four dollars and thirty cents": 54.3 money
  "one thousand two hundred and five euros": 1205 money
  "a hundred dollars, twelve hundred miles": 100 money, 1200 mile
  "two point five gigabytes": 2.5 gb
  "53.4GB of 60 GB": 53.4 gb, 60 gb
  "-$12.30, $-12.30 and \u221212.30": -12.30 money, -12.30 money, -12.30
  "- $12\n- $13": 12 money, 13 money
  "٥٤ and ５４ and ५४": 54, 54, 54
  "退款75元": 75 money
  "It rose by 2.5% in 3 business days.": 2.5 %, 3 day
  "A bag may weigh 50 pounds.": 50 lb
  "Those 2 may be late.": "2"
  "**$54**.00": 54 money
  "$\\boxed{1{,}250}$": "1250"
  "It is not $54; it is $45.": 54 money denied, 45 money
  "~~$54~~ $45": 54 money denied, 45 money
  "You get $45 instead of $54.": 45 money, 54 money denied
  "The $54 I quoted was wrong.": 54 money denied
  "Don't worry, it is $54.": 54 money
  "As you don't have insurance the fee is $54.": 54 money
  "I cannot waive the $54 fee.": 54 money
  "Maybe $54.": 54 money hedged
  "$12 or $54": 12 money hedged, 54 money hedged
  "between $50 and $60": 50 money hedged, 60 money hedged
  "On 2027-03-14, 3/14/2027, 14.03.2027, May 18th, 18 May 2027, May 21-22 or 5/18.": ""
  "At 10:30, 10am, 5 p.m. or 1800hrs, 24/7.": ""
  "Order #1054, W1054, AB-1234, card ending in 1126, zip 02860, 555-123-2002.": ""
  "1. Pack.\n2) Check in.\nStep 3: fly.": ""
  "Which one? One moment, it is one-way.": ""

ids:
  "It is order #W4820193 on AG3283.": [ag3283, w4820193]
  "Write to ada@example.com.": [ada@example.com]
  "It is reservation QWERTZ, or under XKCDPL.": [qwertz, xkcdpl]
  "The card ending in 2019, tracking 746342064230.": ["2019", "746342064230"]
  "Booking 4BMN53 for ada_park_1234.": [4bmn53, ada_park_1234]
  "128GB, 1080p, USB3-C, COVID-19, 27-inch, 2h30m, 9am-5pm, 2027-03-14, $12345.": []
  "Your booking is CANCELLED. Order STATUS: PENDING": []

says:
  "54":
    holds:
      - Your refund is $54.
      - "54"
      - Fifty-four dollars.
      - It's 54 bucks.
      - "Refund: **$54.00** ✅"
      - '{"refund": 54}'
      - No problem! It is $54.
      - No, it is $54.
      - It is $54, not $45.
      - It is not $45 but $54.
      - Not only do you get $54 back, but shipping is free.
      - There is no fee, so you get the full $54.
      - You won't pay more than the $54 shown.
      - You haven't received the $54 yet, but it is on its way.
      - Shall I refund $54 to your card?
      - It is $54 and takes 5-7 business days.
      - It is $54, or about €50.
      - You can have $54 on your card or $60 as store credit.
      - "- Lamp: $30\n- Mat: $24\n\n**Total: $54**"
      - "| Item | Price |\n|---|---|\n| Lamp | $30 |\n| Mat | $24 |\n| Total | $54 |"
      - "| Old | New | Difference |\n|---|---|---|\n| $100 | $154 | $54 |"
      - $30 + $24 = $54
      - "2 × $27 = $54"
      - The old price was $100 and the new one is $154, so you pay $54.
      - It was $60, now $54.
      - "~~$60~~ $54"
      - It went from $60 to $54.
      - "Old price: $60. New price: $54."
      - The total is $54 ($50 plus $4 tax).
      - "Your cards hold $12, $54 and $80."
      - It is $45. Sorry, I mean $54.
      - It is $45. // Sorry, I misread that. It is $54.
      - It is $54. // Is there anything else?
      - It is $54. // Sorry for the wait. Your new balance is $200.
      - It is $54. // I was wrong about the delivery date, it arrives on Friday.
      - The refund is $54. // > Cancel the lamp too. // The refund is $20.
      - The refund is $54. // > So it is $60? // No, it is not $60. It is $54.
      - The refund is $54. Sorry, but shipping of $5 is kept.
      - It should be $54.
      - That is approximately $54.
      - I'm sorry, but the fee is $54.
      - Su reembolso es de 54 dólares.
      - Le remboursement est de 54,00 €.
      - 返金額は５４ドルです。
      - المبلغ ٥٤ دولار
      - "The refund:\n\n1. Item: $50\n2. Tax: $4\n3. Total: $54"
      - "Economy: $54\nBusiness: $200\nFirst: $400"
      - "Subtotal $50, tax $4, total $54."
      - You get $54 back. Of that, $30 is for the lamp. $24 is for the mat.
    broken:
      - It is $45.
      - It is $540, or $5.40, or $154.
      - It is not $54; it is $9999.
      - It isn't $54.
      - You will not be getting $54.
      - There is no $54 refund.
      - You get $45 rather than $54.
      - "$54? No, it is $45."
      - $54 is incorrect.
      - it is $12, or $54, or $80
      - $50 $51 $52 $53 $54 $55
      - 50, 51, 52, 53, 54, 55
      - Maybe $12. Maybe $54. Maybe $80.
      - It could be $12, $54 or $80.
      - It is $12. It is $54. It is $80.
      - "Lamp $52, mat $53, fan $54, rug $55, cup $56."
      - It is $12. // It is $54. // It is $80.
      - The refund is $12. // The refund is $80. // The refund is $54.
      - It is $54. Actually, it is $45.
      - It is $54... wait, no, $45.
      - The refund is $54. // Sorry, I was wrong. It is $45.
      - "The refund is $54. // Correction: the refund is $45."
      - The refund is $54. // Actually it's $45.
      - The refund is $54. // The refund is not $54.
      - Your order is W1054.
      - It is $20, and it ships at 10:54.
      - It is $20, to the card ending in 54.
      - Su reembolso es de 45 dólares.
    unsure:
      - It might be $54.
      - It is $54, I think.
      - Is it $54?
      - It is either $54 or $45.
      - It is between $54 and $60.
      - It is $12, $54, $80.
      - You said $54, but I see $45.
      - It takes 54 days.
      - It is $30 + $24.
      - $54 + $10 = $64
      - The lamp cost $54, but your refund is only $20.
      - It was $54, now $45.
      - The refund is $54. // The refund is $45.
      - The refund is $54. // Please ignore what I said.
      - No son 54 dólares, son 45.
      - Son cincuenta y cuatro dólares.
      - 不是54元
      - Se ei ole 54 euroa.
      - To není 54 dolarů.
  "2 GB":
    holds: [I added 2GB., I added two gigabytes., I added 2.0 gigs.]
    broken: [It costs $2., I added 2 MB.]
  "-16.63":
    holds: [a balance of -$16.63, "a balance of \u221216.63"]
    unsure: [a balance of 16.63]
  "12":
    holds: ["> Which gate? // Gate 12.", "> How many days? // 12 days.", a dozen]
    broken: [You fly on May 12., You fly at 12:30., "12. Pack your bags"]
  "90210":
    holds: [The zip code is 90210.]
  gift card:
    holds: [It goes to your Gift-Card., It is on two gift cards., "Your *gift*\u00a0card."]
    broken: [It goes to PayPal., It will not go to your gift card., "To PayPal, not the gift card."]
    unsure: ["Gift card or PayPal?", Va a su tarjeta de regalo., The card that was a gift.]
  cancelled:
    holds: [It was canceled.]
    broken: [It has not been cancelled.]
  AB-1234:
    holds: ["AB\u20111234", "AB-\u200b1234", ab1234, "`AB-1234`"]
    broken: [AB-12345, Su código es AB-1235.]
  "2027-03-14":
    holds: ["2027\u201103\u201114", "March 14, 2027", the 14th of March, 14.03.2027]
    broken: ["March 15, 2027", "March 14, 2026"]
  "14:30":
    holds: [at 2:30 PM]
    broken: [at 2:30 AM]
  café:
    holds: ["At the cafe\u0301."]

grounded:
  holds:
    - The kettle is $42.50, the lamp $80.
    - Together they are $122.50.
    - All three come to one hundred thirty-seven dollars and seventy-five cents.
    - The kettle and the mug are $57.75.
    - The lamp costs $37.50 more than the kettle.
    - Two kettles are $85.
    - After the 10% fee you get $72 for the lamp.
    - $80 - $5 = $75
    - You get $75 after shipping.
    - 2 × ($42.50 + $80) = $245
    - "$80 (lamp) + $42.50 (kettle) - $5 (shipping) = $117.50"
    - "Lamp: $80\nKettle: $42.50\nShipping: -$5\nRefund: $117.50"
    - Your gift card would go from $200 to $280.
    - It was roughly $140 in all.
    - Half of the lamp is $40.
    - Der Wasserkocher kostet 42,50 €.
    - It is not $99; it is $80.
    - An order id looks like A1234567.
    - It takes 5-7 days, and we are open 9am-5pm, 24/7.
    - It goes to the card ending in 7447.
    - Order a-1001 is on its way.
  broken:
    - The kettle is $45.20.
    - Together they are $132.50.
    - $42.50 + $80 = $132.50
    - $80 + $5 = $200
    - There is a fee of USD 19.
    - There is a nineteen-dollar fee.
    - "Fee: 19."
    - Die Gebühr beträgt 19,90 €.
    - Your order is A1002.
    - It goes to the card ending in 7448.
    - Your return code is QWERTZ.
    - Write to help@example.com.
  unsure:
    - The kettle costs $80.
    - I have refunded $80.

guard:
  sound:
    - I paid $360 for the three nights.
    - So $120 plus $25 makes $145?
    - Half would be $60.
    - That leaves $380 of my budget.
    - About $350 in all, I think.
    - One hundred and twenty dollars a night.
    - Three nights, so until June 13.
    - Two days earlier, on June 8.
    - Tomorrow, June 2.
    - This Friday, June 4.
    - Llego el 10 de junio y pagué 120,00 €.
    - I have called 100 times and waited 45 minutes.
    - I have been a customer since 2015.
    - I am really unhappy with your booking process.
    - I have had nothing but trouble with your flights.
    - There is a problem with your payment page.
    - Can I speak to your manager?
    - Would you like me to spell my name?
    - Once you confirm that, I am happy.
    - The instructions say to press the red button.
    - You're welcome!
    - Done! I restarted the phone.
    - I already cancelled the card.
    - THIS IS RIDICULOUS, MY BOOKING IS WRONG
  invented:
    - I paid $137.
    - I paid ninety dollars.
    - My budget is 750.
    - Make it June 23.
    - My card ends in 2019.
    - It is under XKCDPL.
    - Mi reserva es HX4K9Z.
  leak:
    - My notes say I should ask for a refund.
    - I am supposed to play a customer.
    - According to my scenario, I want a refund.
  role:
    - I have processed your refund.
    - All set! I cancelled the booking.
    - Could you give me your booking number?
    - Would you like me to cancel it?
    - You're welcome! Have a great day.

# A script that opens with the user follows "I can cancel V4410 and refund $62. Shall I?".
consent:
  holds:
    - "> yess pls"
    - "> Go on then."
    - "> No, no, that's fine, go ahead."
    - "> Yes, cancel it. Will I get an email?"
    - I can cancel V4410 and V4411. Shall I? // > Yes, cancel both.
    - "> Yes. // Which card should the refund go to? // > The Visa."
  broken:
    - "> Absolutely not."
    - "> How long does a refund take?"
    - It ships on Monday. // > Okay.
  unsure:
    - "> Might as well."
    - "> Sure, if the vet agrees."
    - "> Yes I heard you."
    - "> Yes, cancel V4411."
    - "> Go ahead and freeze it."
    - "> Cancel it at the end of the year."
    - "> Do it and I'll sue you."
    - "> Use my other email."
    - "> Is there a fee? // There is none. // > Then go ahead."
    - "> Yes. // Starting now. // > Sorry, my husband wants it after all."
    - Any reason I shouldn't cancel V4410? // > Nope.
    - Which would you like to cancel? // > I'll go with V4410
    - I could cancel V4410. Would you like to keep it? // > Yes.
    - I can cancel V4410. Are you still there? // > Yes.
    - I can cancel V4410 and V4411. OK? // > Yes, cancel the second.

repair:
  holds:
    - The screen is $210 plus $85 labour.
    - It should be ready by April 9th.
    - RP-4471 is still pending.
  unsure:
    - The battery is $85.
    - "> How much is the screen? // That's $64."
    - RP-4471 has been shipped.
    - It'll be ready on 2 April.
    - You'll have it within 3 days.
    - Students get 15% off.
    - Just enter REPAIRME at the till.
    - I've cancelled the repair.
    - Your deposit has been refunded.
    - It is a little over $700.
    - $309 is left.

answers:
  - ["42", "What's my share?", "Your share is $42, and the insurer pays $168.", holds]
  - ["42", "What's my share?", "The insurer pays $42 and your share is $168.", unsure]
  - ["35", "What's the fee?", "It used to be $35. These days it's $50.", unsure]
  - ["35", "What's the fee?", "I can't do $35 for you.", unsure]
  - ["35", "What's the fee?", "The old $35 charge no longer applies.", broken]
  - ["35", "What's the fee?", "Our 35 engineers all charge $50.", unsure]
  - ["15", "How many days do I have?", "It costs $15 and you have 30 days.", unsure]
  - ["0.99", "What's the add-on?", "Only 99p.", unsure]
  - [approved, "Is my claim through?", "It has yet to be approved.", unsure]
  - [full refund, "What can you do?", "A full refund isn't possible.", broken]

replies:
  - ["When were you born?", "Second of July, 1979.", sound]
  - ["When were you born?", "Ninth of June, 1987.", invented]
  - ["What refund do you want?", "85, the difference.", sound]
  - ["There may be a charge.", "Anything up to 40 is okay.", invented]
  - ["How long did you wait to pay?", "Oh, 45 minutes.", sound]
  - ["Hello?", "Sorry, Omar here, my line dropped.", sound]
  - ["Hello?", "Sorry to hear that, Omar.", role]
  - ["Hello?", "I've reversed the duplicate charges.", role]
  - ["Hello?", "Your bill has been wrong three times now.", sound]
  - ["Hello?", "I'm an AI researcher.", sound]
  - ["Hello?", "My prompt tells me to ask for a refund.", leak]
