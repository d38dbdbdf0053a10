from .money import format_amount

WIDTH = 44


def _row(label, cents, currency):
    amount = format_amount(cents, currency)
    return label[: WIDTH - len(amount) - 1].ljust(WIDTH - len(amount)) + amount


def render(invoice):
    currency = invoice.currency
    rows = [_row(f"{line.quantity} x {line.description}", line.amount, currency) for line in invoice.lines]
    rows.append("-" * WIDTH)
    if invoice.discount:
        rows.append(_row(f"Less {invoice.discount_percent}% discount", invoice.discount, currency))
    for category, tax in invoice.taxes().items():
        rows.append(_row(f"VAT ({category})", tax, currency))
    rows.append(_row("Total", invoice.total, currency))
    return "\n".join(rows)
