import argparse
import sys

from . import tables
from .reading import load
from .where import compile_condition
from .writing import to_csv


def main(arguments):
    parser = argparse.ArgumentParser(prog="sift")
    parser.add_argument("file")
    parser.add_argument("--where")
    parser.add_argument("--group")
    parser.add_argument("--show", action="append", default=[])
    parser.add_argument("--sort", action="append", default=[])
    parser.add_argument("--limit", type=int)
    options = parser.parse_args(arguments)

    rows = load(options.file)
    if options.where:
        rows = list(filter(compile_condition(options.where), rows))
    if options.limit:
        rows = rows[: options.limit]
    if options.group:
        rows = tables.group(rows, options.group, options.show)
    rows = tables.sort(rows, options.sort)
    sys.stdout.write(to_csv(rows))
    return 0
