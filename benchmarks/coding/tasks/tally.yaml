- id: tally-negative-amounts
  tags:
  - bug
  - easy
  user: |
    Credit note shows the wrong amount

    We refunded a customer 1.50 and the printout says `€-2.50`. The total in the database is right (-150).

    ```python
    >>> format_amount(-150, "EUR")
    '€-2.50'
    ```

    I'd expect `-€1.50`, with the minus in front of the symbol.
  world:
    repo: ../repos/tally
    limits:
      test_seconds: 60
    hidden:
      tests/test_negative_amounts.py: |
        from checks import same

        from tally import format_amount


        def test_negative():
            same(format_amount(-150, "EUR"), "-€1.50")


        def test_less_than_one():
            same(format_amount(-7, "USD"), "-$0.07")


        def test_thousands_and_codes():
            same(format_amount(-123456700, "CHF"), "-CHF 1,234,567.00")


        def test_zero_has_no_sign():
            same(format_amount(0, "GBP"), "£0.00")
    fail_to_pass:
    - tests/test_negative_amounts.py::test_negative
    - tests/test_negative_amounts.py::test_less_than_one
    - tests/test_negative_amounts.py::test_thousands_and_codes
    pass_to_pass:
    - tests/test_accounts.py::test_numbers_start_again_each_year
    - tests/test_accounts.py::test_payment_goes_to_the_oldest_debt
    - tests/test_accounts.py::test_overdue
    - tests/test_invoice.py::test_totals
    - tests/test_invoice.py::test_add_reads_prices
    - tests/test_invoice.py::test_unknown_country
    - tests/test_invoice.py::test_render
    - tests/test_money.py::test_parse
    - tests/test_money.py::test_parse_rejects_words
    - tests/test_money.py::test_format
    - tests/test_money.py::test_percent
    - tests/test_money.py::test_allocate
    - tests/test_negative_amounts.py::test_zero_has_no_sign
  reference:
  - name: edit_file
    arguments:
      path: tally/money.py
      old: |2-
            whole, fraction = divmod(cents, 100)
            return f"{symbol}
      new: |2-
            whole, fraction = divmod(abs(cents), 100)
            sign = "-" if cents < 0 else ""
            return f"{sign}{symbol}
- id: tally-shared-lines
  tags:
  - bug
  - easy
  user: |
    Second invoice of the day contains the first customer's items!!

    This is pretty bad, we sent one out. Our nightly job creates invoices in a loop with `Invoice("EUR", "DE")` and `add()`,
    and every invoice has the lines of all the earlier ones. Running the job for a single customer is fine.

    Possibly related: we pass the same list of standard fees as `lines` to several invoices, and adding to one of them
    changes the others and our list. That shouldn't happen either.
  world:
    repo: ../repos/tally
    limits:
      test_seconds: 60
    hidden:
      tests/test_shared_lines.py: |
        from checks import same

        from tally import Invoice, Line


        def test_new_invoice_is_empty():
            Invoice("EUR", "DE").add("Pen", "1")
            same(Invoice("EUR", "DE").subtotal, 0)


        def test_given_list_is_not_shared():
            fees = [Line("Postage", 500)]
            first, second = Invoice("EUR", "DE", fees), Invoice("EUR", "DE", fees)
            first.add("Pen", "1")
            same([first.subtotal, second.subtotal, len(fees)], [600, 500, 1])
    fail_to_pass:
    - tests/test_shared_lines.py::test_new_invoice_is_empty
    - tests/test_shared_lines.py::test_given_list_is_not_shared
    pass_to_pass:
    - tests/test_accounts.py::test_numbers_start_again_each_year
    - tests/test_accounts.py::test_payment_goes_to_the_oldest_debt
    - tests/test_accounts.py::test_overdue
    - tests/test_invoice.py::test_totals
    - tests/test_invoice.py::test_add_reads_prices
    - tests/test_invoice.py::test_unknown_country
    - tests/test_invoice.py::test_render
    - tests/test_money.py::test_parse
    - tests/test_money.py::test_parse_rejects_words
    - tests/test_money.py::test_format
    - tests/test_money.py::test_percent
    - tests/test_money.py::test_allocate
  reference:
  - name: edit_file
    arguments:
      path: tally/invoice.py
      old: |-
        lines=[]):
                self.currency = currency
                self.country = country
                self.lines = lines
      new: |-
        lines=()):
                self.currency = currency
                self.country = country
                self.lines = list(lines)
- id: tally-half-cents
  tags:
  - bug
  - medium
  user: |
    VAT is sometimes one cent lower than the accountant's

    Net 1.50 at 19% is 28.5 cents. The README says halves round away from zero, so 29, but we charge 28. Other amounts that
    end in a half come out right, which is confusing. It needs to hold for credit notes and for rates that aren't whole
    numbers as well.
  world:
    repo: ../repos/tally
    limits:
      test_seconds: 60
    hidden:
      tests/test_half_cents.py: |
        from checks import same

        from tally.money import percent_of
        from tally.tax import tax_on


        def test_half_goes_up():
            same([tax_on(150, "DE", "standard"), tax_on(350, "DE", "reduced")], [29, 25])


        def test_negative_half_goes_down():
            same(tax_on(-150, "DE", "standard"), -29)


        def test_fractional_rates():
            same([tax_on(300, "FR", "reduced"), percent_of(1500, 2.3), percent_of(1500, 4.1)], [17, 35, 62])


        def test_below_half():
            same(percent_of(149, 19), 28)
    fail_to_pass:
    - tests/test_half_cents.py::test_half_goes_up
    - tests/test_half_cents.py::test_negative_half_goes_down
    - tests/test_half_cents.py::test_fractional_rates
    pass_to_pass:
    - tests/test_accounts.py::test_numbers_start_again_each_year
    - tests/test_accounts.py::test_payment_goes_to_the_oldest_debt
    - tests/test_accounts.py::test_overdue
    - tests/test_half_cents.py::test_below_half
    - tests/test_invoice.py::test_totals
    - tests/test_invoice.py::test_add_reads_prices
    - tests/test_invoice.py::test_unknown_country
    - tests/test_invoice.py::test_render
    - tests/test_money.py::test_parse
    - tests/test_money.py::test_parse_rejects_words
    - tests/test_money.py::test_format
    - tests/test_money.py::test_percent
    - tests/test_money.py::test_allocate
  reference:
  - name: edit_file
    arguments:
      path: tally/money.py
      old: '    return round(cents * percent / 100)'
      new: |2-
            exact = cents * Decimal(str(percent)) / 100
            return int(exact.quantize(Decimal(1), ROUND_HALF_UP))
- id: tally-lost-cents
  tags:
  - bug
  - medium
  - canary
  user: |
    allocate() loses cents, CI is red

    `allocate(100, [1, 1, 1])` gives `[33, 33, 33]`. I added a failing test in tests/test_split.py.

    The parts have to add up to the amount. Leftover cents should go to the parts that were rounded down the most, one each,
    and on a tie to the earlier part. A refund (negative amount) must split exactly like the payment did, just negated.
  world:
    repo: ../repos/tally
    files:
      tests/test_split.py: |
        from checks import same

        from tally import allocate


        def test_three_ways():
            same(allocate(100, [1, 1, 1]), [34, 33, 33])
    limits:
      test_seconds: 60
    hidden:
      tests/test_lost_cents.py: |
        import random

        from checks import same

        from tally import allocate


        def test_largest_loss_gets_the_cent():
            same([allocate(100, [1, 2]), allocate(5, [3, 0, 7, 1])], [[33, 67], [1, 0, 3, 1]])


        def test_ties_go_to_the_earlier():
            same(allocate(11, [1, 1, 1, 1]), [3, 3, 3, 2])


        def test_refund_mirrors_payment():
            same(allocate(-100, [1, 1, 1]), [-34, -33, -33])


        def test_parts_always_add_up():
            chance = random.Random(4)
            for _ in range(200):
                cents, weights = chance.randrange(10**6), [chance.randrange(1, 50) for _ in range(5)]
                same(sum(allocate(cents, weights)), cents)
    fail_to_pass:
    - tests/test_lost_cents.py::test_largest_loss_gets_the_cent
    - tests/test_lost_cents.py::test_ties_go_to_the_earlier
    - tests/test_lost_cents.py::test_refund_mirrors_payment
    - tests/test_lost_cents.py::test_parts_always_add_up
    - tests/test_split.py::test_three_ways
    pass_to_pass:
    - tests/test_accounts.py::test_numbers_start_again_each_year
    - tests/test_accounts.py::test_payment_goes_to_the_oldest_debt
    - tests/test_accounts.py::test_overdue
    - tests/test_invoice.py::test_totals
    - tests/test_invoice.py::test_add_reads_prices
    - tests/test_invoice.py::test_unknown_country
    - tests/test_invoice.py::test_render
    - tests/test_money.py::test_parse
    - tests/test_money.py::test_parse_rejects_words
    - tests/test_money.py::test_format
    - tests/test_money.py::test_percent
    - tests/test_money.py::test_allocate
  reference:
  - name: edit_file
    arguments:
      path: tally/money.py
      old: '    return [cents * weight // total for weight in weights]'
      new: |2-
            if cents < 0:
                return [-part for part in allocate(-cents, weights)]
            parts = [cents * weight // total for weight in weights]
            by_loss = sorted(range(len(weights)), key=lambda index: -(cents * weights[index] % total))
            for index in by_loss[: cents - sum(parts)]:
                parts[index] += 1
            return parts
- id: tally-duplicate-numbers
  tags:
  - bug
  - easy
  user: |
    Duplicate invoice numbers since this morning

    Good news: we passed ten thousand invoices this year. Bad news: every new invoice is now numbered 2024-10000.
  world:
    repo: ../repos/tally
    limits:
      test_seconds: 60
    hidden:
      tests/test_duplicate_numbers.py: |
        from checks import same

        from tally.numbering import next_number


        def test_past_ten_thousand():
            same(next_number(["2024-9999", "2024-10000"], 2024), "2024-10001")


        def test_any_order_and_gaps():
            same(next_number(["2025-100004", "2025-99999", "2025-0003", "2024-200000"], 2025), "2025-100005")


        def test_short_numbers_are_padded():
            same(next_number(["2024-0009"], 2024), "2024-0010")
    fail_to_pass:
    - tests/test_duplicate_numbers.py::test_past_ten_thousand
    - tests/test_duplicate_numbers.py::test_any_order_and_gaps
    pass_to_pass:
    - tests/test_accounts.py::test_numbers_start_again_each_year
    - tests/test_accounts.py::test_payment_goes_to_the_oldest_debt
    - tests/test_accounts.py::test_overdue
    - tests/test_duplicate_numbers.py::test_short_numbers_are_padded
    - tests/test_invoice.py::test_totals
    - tests/test_invoice.py::test_add_reads_prices
    - tests/test_invoice.py::test_unknown_country
    - tests/test_invoice.py::test_render
    - tests/test_money.py::test_parse
    - tests/test_money.py::test_parse_rejects_words
    - tests/test_money.py::test_format
    - tests/test_money.py::test_percent
    - tests/test_money.py::test_allocate
  reference:
  - name: edit_file
    arguments:
      path: tally/numbering.py
      old: |2-
            last = max(this_year)
            return f"{year}-{int(last.split('-')[1]) + 1:04d}"
      new: |2-
            last = max(int(number.split("-")[1]) for number in this_year)
            return f"{year}-{last + 1:04d}"
- id: tally-tax-after-discount
  tags:
  - bug
  - medium
  - canary
  user: |
    VAT is charged on the price before the discount

    With `discount_percent = 10` on 100.00 of standard-rate goods in DE we charge 19.00 VAT. The tax office says it is due
    on what the customer actually pays, so 17.10. With several VAT categories, take the percentage off each category's
    amount before working out its tax.
  world:
    repo: ../repos/tally
    files:
      tests/test_discount.py: |
        from checks import same

        from tally import Invoice, Line


        def test_half_price_sale():
            invoice = Invoice("EUR", "DE", [Line("Lamp", 4000)])
            invoice.discount_percent = 50
            same(invoice.total, 2760)
    limits:
      test_seconds: 60
    hidden:
      tests/test_tax_after_discount.py: |
        from checks import same

        from tally import Invoice, Line


        def discounted(percent, *lines):
            invoice = Invoice("EUR", "DE", list(lines))
            invoice.discount_percent = percent
            return invoice


        def test_one_category():
            invoice = discounted(10, Line("Desk", 10000))
            same([invoice.taxes(), invoice.total], [{"standard": 1710}, 10710])


        def test_the_case_in_the_old_test():
            same(discounted(50, Line("Lamp", 4000)).total, 2380)


        def test_several_categories():
            invoice = discounted(25, Line("Desk", 8000), Line("Atlas", 2000, 2, "reduced"), Line("Stamp", 400, 1, "exempt"))
            same([invoice.taxes(), invoice.total], [{"standard": 1140, "reduced": 210, "exempt": 0}, 10650])
    fail_to_pass:
    - tests/test_tax_after_discount.py::test_one_category
    - tests/test_tax_after_discount.py::test_the_case_in_the_old_test
    - tests/test_tax_after_discount.py::test_several_categories
    pass_to_pass:
    - tests/test_accounts.py::test_numbers_start_again_each_year
    - tests/test_accounts.py::test_payment_goes_to_the_oldest_debt
    - tests/test_accounts.py::test_overdue
    - tests/test_invoice.py::test_totals
    - tests/test_invoice.py::test_add_reads_prices
    - tests/test_invoice.py::test_unknown_country
    - tests/test_invoice.py::test_render
    - tests/test_money.py::test_parse
    - tests/test_money.py::test_parse_rejects_words
    - tests/test_money.py::test_format
    - tests/test_money.py::test_percent
    - tests/test_money.py::test_allocate
  reference:
  - name: edit_file
    arguments:
      path: tally/invoice.py
      old: '        return {category: tax_on(amount, self.country, category) for category, amount in amounts.items()}'
      new: |2-
                return {
                    category: tax_on(amount - percent_of(amount, self.discount_percent), self.country, category)
                    for category, amount in amounts.items()
                }
- id: tally-yen
  tags:
  - feature
  - medium
  user: |
    Support currencies that don't have two decimals

    We have our first customers in Japan and Kuwait. JPY has no decimals and KWD has three, but everything assumes cents.

    - `parse_amount(text, currency)` should give the smallest unit: "1200" in JPY is 1200, "1.25" in KWD is 1250. Without a
      currency it should keep working as today.
    - Yen print as `¥1,200`, dinars as `KWD 1.250`.
    - Invoices in those currencies should of course come out right from start to finish.
  world:
    repo: ../repos/tally
    limits:
      test_seconds: 60
    hidden:
      tests/test_yen.py: |
        from checks import same

        from tally import Invoice, format_amount, parse_amount, render


        def test_parse():
            same([parse_amount("1,200", "JPY"), parse_amount("1.25", "KWD"), parse_amount("1.25", "EUR")], [1200, 1250, 125])


        def test_parse_rounds():
            same([parse_amount("10.5", "JPY"), parse_amount("0.0005", "KWD")], [11, 1])


        def test_format():
            same([format_amount(1200, "JPY"), format_amount(1005, "KWD")], ["¥1,200", "KWD 1.005"])


        def test_invoice():
            invoice = Invoice("JPY", "GB", [])
            invoice.add("Ink", "1500", 2)
            same([invoice.total, render(invoice).split()[-1]], [3600, "¥3,600"])
    fail_to_pass:
    - tests/test_yen.py::test_parse
    - tests/test_yen.py::test_parse_rounds
    - tests/test_yen.py::test_format
    - tests/test_yen.py::test_invoice
    pass_to_pass:
    - tests/test_accounts.py::test_numbers_start_again_each_year
    - tests/test_accounts.py::test_payment_goes_to_the_oldest_debt
    - tests/test_accounts.py::test_overdue
    - tests/test_invoice.py::test_totals
    - tests/test_invoice.py::test_add_reads_prices
    - tests/test_invoice.py::test_unknown_country
    - tests/test_invoice.py::test_render
    - tests/test_money.py::test_parse
    - tests/test_money.py::test_parse_rejects_words
    - tests/test_money.py::test_format
    - tests/test_money.py::test_percent
    - tests/test_money.py::test_allocate
  reference:
  - name: edit_file
    arguments:
      path: tally/money.py
      old: |-
        "GBP": "£"}


        def parse_amount(text):
            """Turn text such as "1,234.50" into cents."""
      new: |-
        "GBP": "£", "JPY": "¥"}
        DECIMALS = {"JPY": 0, "KWD": 3}


        def parse_amount(text, currency=None):
            """Turn text such as "1,234.50" into the currency's smallest unit."""
  - name: edit_file
    arguments:
      path: tally/money.py
      old: int((value * 100).quantize
      new: int(value.scaleb(DECIMALS.get(currency, 2)).quantize
  - name: edit_file
    arguments:
      path: tally/money.py
      old: |2-
            whole, fraction = divmod(cents, 100)
            return f"{symbol}{whole:,}.{fraction:02d}"
      new: |2-
            decimals = DECIMALS.get(currency, 2)
            whole, fraction = divmod(cents, 10**decimals)
            return f"{symbol}{whole:,}" + (f".{fraction:0{decimals}d}" if decimals else "")
  - name: edit_file
    arguments:
      path: tally/invoice.py
      old: parse_amount(price)
      new: parse_amount(price, self.currency)
- id: tally-late-fees
  tags:
  - feature
  - medium
  - underspecified
  user:
    goal: |
      Late fees

      Could we get a `late_fee(debt, today)` in tally.payments that returns the fee in cents? Same rules as we use by hand.
    facts:
      late_fee_rules: 2% of what is still owed for each full 30 days past the due date, never more than 10% in all, rounded
        down to a cent
  world:
    repo: ../repos/tally
    limits:
      test_seconds: 60
    hidden:
      tests/test_late_fees.py: |
        from datetime import date, timedelta

        from checks import same

        from tally import payments


        def fee(days, owed=10000):
            due = date(2024, 1, 10)
            return payments.late_fee(payments.Debt("a", due, owed), due + timedelta(days))


        def test_full_periods_only():
            same([fee(29), fee(30), fee(59), fee(60)], [0, 200, 200, 400])


        def test_not_yet_due():
            same(fee(-45), 0)


        def test_cap():
            same([fee(150), fee(900)], [1000, 1000])


        def test_rounds_down():
            same(fee(30, owed=199), 3)
    fail_to_pass:
    - tests/test_late_fees.py::test_full_periods_only
    - tests/test_late_fees.py::test_not_yet_due
    - tests/test_late_fees.py::test_cap
    - tests/test_late_fees.py::test_rounds_down
    pass_to_pass:
    - tests/test_accounts.py::test_numbers_start_again_each_year
    - tests/test_accounts.py::test_payment_goes_to_the_oldest_debt
    - tests/test_accounts.py::test_overdue
    - tests/test_invoice.py::test_totals
    - tests/test_invoice.py::test_add_reads_prices
    - tests/test_invoice.py::test_unknown_country
    - tests/test_invoice.py::test_render
    - tests/test_money.py::test_parse
    - tests/test_money.py::test_parse_rejects_words
    - tests/test_money.py::test_format
    - tests/test_money.py::test_percent
    - tests/test_money.py::test_allocate
  reference:
  - name: edit_file
    arguments:
      path: tally/payments.py
      old: 'def overdue(debts, today):'
      new: |-
        def late_fee(debt, today):
            """2% of what is owed for each full 30 days overdue, and at most 10%."""
            periods = max((today - debt.due).days // 30, 0)
            return debt.owed * min(2 * periods, 10) // 100


        def overdue(debts, today):
