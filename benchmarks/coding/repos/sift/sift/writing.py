def to_csv(rows):
    if not rows:
        return ""
    lines = [list(rows[0])] + [["" if cell is None else str(cell) for cell in row.values()] for row in rows]
    return "".join(",".join(line) + "\n" for line in lines)
