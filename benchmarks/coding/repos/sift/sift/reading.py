import csv
import io


def convert(cell):
    cell = cell.strip()
    if not cell:
        return None
    for kind in (int, float):
        try:
            return kind(cell)
        except ValueError:
            pass
    return cell


def parse(text):
    header, *rows = csv.reader(io.StringIO(text))
    return [dict(zip(header, map(convert, row))) for row in rows if row]


def load(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return parse(file.read())
