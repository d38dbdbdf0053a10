"""A span is a pair of start and end."""


def overlaps(first, second):
    return first[0] < second[1] and second[0] < first[1]


def merge(spans):
    """Join the spans that overlap or touch."""
    merged = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], end)
        else:
            merged.append((start, end))
    return merged
