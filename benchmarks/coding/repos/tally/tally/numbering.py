"""Invoice numbers look like 2024-0007, and start again each year."""


def next_number(existing, year):
    this_year = [number for number in existing if number.startswith(f"{year}-")]
    if not this_year:
        return f"{year}-0001"
    last = max(this_year)
    return f"{year}-{int(last.split('-')[1]) + 1:04d}"
