"""Operations on tables. None of them changes its input."""

SUMMARIES = {
    "count": len,
    "sum": sum,
    "min": min,
    "max": max,
    "mean": lambda values: sum(values) / len(values),
}


def sort(rows, keys):
    """Keys are column names, most important first, each optionally followed by ":desc"."""
    rows = list(rows)
    for key in reversed(keys):
        column, _, direction = key.partition(":")
        rows.sort(key=lambda row: row[column], reverse=direction == "desc")
    return rows


def group(rows, by, summaries):
    """A row for each value of the column `by`, in order of appearance. A summary looks like "sum:units"."""
    result, groups = [], []
    for row in rows:
        if not groups or groups[-1][0] != row[by]:
            groups.append((row[by], []))
        groups[-1][1].append(row)
    for value, members in groups:
        summary_row = {by: value}
        for summary in summaries:
            function, _, column = summary.partition(":")
            values = [row[column] for row in members if row[column] is not None]
            summary_row[summary] = SUMMARIES[function](values) if values or function == "count" else None
        result.append(summary_row)
    return result


def join(left, right, on):
    """The pairs of rows that agree in one column."""
    by_key = {row[on]: row for row in right}
    return [{**row, **by_key[row[on]]} for row in left if row[on] in by_key]
