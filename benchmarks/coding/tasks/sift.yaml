- id: sift-mangled-cells
  tags:
  - bug
  - medium
  - canary
  user: |
    sift changes my data

    Zip code 02134 comes out as 2134, and our colleague Nan has turned into a floating point number. See the failing test in
    tests/test_contacts.py.

    Only plain decimal numbers should be converted: an optional minus, digits with no superfluous leading zero, and
    optionally a point followed by digits. Everything else is text.
  world:
    repo: ../repos/sift
    files:
      tests/test_contacts.py: |
        from checks import same

        from sift.reading import parse


        def test_contacts():
            same(parse("name,zip\nNan,02134\n"), [{"name": "Nan", "zip": "02134"}])
    limits:
      test_seconds: 60
    hidden:
      tests/test_mangled_cells.py: |
        import pytest
        from checks import same

        from sift.reading import convert


        @pytest.mark.parametrize("text", ["007", "-01", "00.5", "inf", "NaN", "12e3", "1_000", "+4930123", "5."])
        def test_text_stays_text(text):
            same(convert(text), text)


        def test_numbers():
            same([str(convert(text)) for text in ["0", "-7", " 100 "]], ["0", "-7", "100"])
            same([convert("0"), convert("0.50"), convert("-0.25")], [0, 0.5, -0.25])
    fail_to_pass:
    - tests/test_contacts.py::test_contacts
    - tests/test_mangled_cells.py::test_text_stays_text[007]
    - tests/test_mangled_cells.py::test_text_stays_text[-01]
    - tests/test_mangled_cells.py::test_text_stays_text[00.5]
    - tests/test_mangled_cells.py::test_text_stays_text[inf]
    - tests/test_mangled_cells.py::test_text_stays_text[NaN]
    - tests/test_mangled_cells.py::test_text_stays_text[12e3]
    - tests/test_mangled_cells.py::test_text_stays_text[1_000]
    - tests/test_mangled_cells.py::test_text_stays_text[+4930123]
    - tests/test_mangled_cells.py::test_text_stays_text[5.]
    pass_to_pass:
    - tests/test_files.py::test_parse
    - tests/test_files.py::test_write
    - tests/test_files.py::test_command
    - tests/test_mangled_cells.py::test_numbers
    - tests/test_tables.py::test_where
    - tests/test_tables.py::test_bad_condition
    - tests/test_tables.py::test_sort_by_two_keys
    - tests/test_tables.py::test_group
    - tests/test_tables.py::test_join
  reference:
  - name: edit_file
    arguments:
      path: sift/reading.py
      old: |
        import io
      new: |
        import io
        import re
  - name: edit_file
    arguments:
      path: sift/reading.py
      old: |2
            for kind in (int, float):
                try:
                    return kind(cell)
                except ValueError:
                    pass
      new: |2
            if re.fullmatch(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?", cell):
                return float(cell) if "." in cell else int(cell)
- id: sift-unquoted-output
  tags:
  - bug
  - easy
  user: |
    Output isn't valid CSV

    A company called `Acme, Inc.` is read fine, but is written without quotes, so Excel shifts the rest of the row. Piping
    sift's output back into sift should give the same table. Cells that don't need quotes should stay as they are.
  world:
    repo: ../repos/sift
    limits:
      test_seconds: 60
    hidden:
      tests/test_unquoted_output.py: |
        from checks import same

        from sift.reading import parse
        from sift.writing import to_csv


        def test_comma():
            same(to_csv([{"name": "Acme, Inc.", "n": 1}]), 'name,n\n"Acme, Inc.",1\n')


        def test_round_trip():
            rows = [{"a, b": '"quoted" word', "c": "two\nlines"}]
            same(parse(to_csv(rows)), rows)


        def test_lone_empty_cell():
            rows = [{"a": None}, {"a": 1}]
            same(parse(to_csv(rows)), rows)
    fail_to_pass:
    - tests/test_unquoted_output.py::test_comma
    - tests/test_unquoted_output.py::test_round_trip
    - tests/test_unquoted_output.py::test_lone_empty_cell
    pass_to_pass:
    - tests/test_files.py::test_parse
    - tests/test_files.py::test_write
    - tests/test_files.py::test_command
    - tests/test_tables.py::test_where
    - tests/test_tables.py::test_bad_condition
    - tests/test_tables.py::test_sort_by_two_keys
    - tests/test_tables.py::test_group
    - tests/test_tables.py::test_join
  reference:
  - name: edit_file
    arguments:
      path: sift/writing.py
      old: 'def to_csv(rows):'
      new: |-
        import csv
        import io


        def to_csv(rows):
  - name: edit_file
    arguments:
      path: sift/writing.py
      old: '    return "".join(",".join(line) + "\n" for line in lines)'
      new: |2-
            out = io.StringIO()
            csv.writer(out, lineterminator="\n").writerows(lines)
            return out.getvalue()
- id: sift-split-groups
  tags:
  - bug
  - easy
  user: |
    --group lists the same region several times

    ```
    $ python -m sift sales.csv --group region --show sum:units
    region,sum:units
    north,5
    south,2
    north,7
    ```

    I expected one row for north, with 12. It works on last year's file, for some reason.
  world:
    repo: ../repos/sift
    limits:
      test_seconds: 60
    hidden:
      tests/test_split_groups.py: |
        from checks import same

        from sift.tables import group


        def totals(*pairs):
            rows = [{"k": key, "n": n} for key, n in pairs]
            return [list(row.values()) for row in group(rows, "k", ["sum:n"])]


        def test_scattered_rows():
            same(totals(("north", 5), ("south", 2), ("north", 7)), [["north", 12], ["south", 2]])


        def test_order_of_appearance():
            same(totals(("z", 1), ("a", 1), ("z", 1)), [["z", 2], ["a", 1]])


        def test_empty_and_mixed_keys():
            same(totals((None, 1), (3, 1), ("x", 1), (None, 1)), [[None, 2], [3, 1], ["x", 1]])
    fail_to_pass:
    - tests/test_split_groups.py::test_scattered_rows
    - tests/test_split_groups.py::test_order_of_appearance
    - tests/test_split_groups.py::test_empty_and_mixed_keys
    pass_to_pass:
    - tests/test_files.py::test_parse
    - tests/test_files.py::test_write
    - tests/test_files.py::test_command
    - tests/test_tables.py::test_where
    - tests/test_tables.py::test_bad_condition
    - tests/test_tables.py::test_sort_by_two_keys
    - tests/test_tables.py::test_group
    - tests/test_tables.py::test_join
  reference:
  - name: edit_file
    arguments:
      path: sift/tables.py
      old: |2-
            result, groups = [], []
            for row in rows:
                if not groups or groups[-1][0] != row[by]:
                    groups.append((row[by], []))
                groups[-1][1].append(row)
            for value, members in groups:
      new: |2-
            result, groups = [], {}
            for row in rows:
                groups.setdefault(row[by], []).append(row)
            for value, members in groups.items():
- id: sift-top-five
  tags:
  - bug
  - easy
  user: |
    --sort with --limit doesn't give the top rows

    The README's own example, `--sort units:desc --limit 5`, misses our biggest sale, which is near the end of the file.
    Totals from `--group` are also too low when I add a limit. And `--limit 0` prints everything instead of nothing.
  world:
    repo: ../repos/sift
    limits:
      test_seconds: 60
    hidden:
      tests/test_top_five.py: |
        import pytest
        from checks import same

        from sift.cli import main


        @pytest.fixture
        def sift(tmp_path, capsys):
            def run(*options):
                (tmp_path / "t.csv").write_text("k,n\na,1\na,2\nb,9\n")
                main([str(tmp_path / "t.csv"), *options])
                return capsys.readouterr().out.splitlines()[1:]

            return run


        def test_after_sorting(sift):
            same(sift("--sort", "n:desc", "--limit", "2"), ["b,9", "a,2"])


        def test_after_grouping(sift):
            same(sift("--group", "k", "--show", "sum:n", "--limit", "1"), ["a,3"])


        def test_zero(sift):
            same(sift("--limit", "0"), [])
    fail_to_pass:
    - tests/test_top_five.py::test_after_sorting
    - tests/test_top_five.py::test_after_grouping
    - tests/test_top_five.py::test_zero
    pass_to_pass:
    - tests/test_files.py::test_parse
    - tests/test_files.py::test_write
    - tests/test_files.py::test_command
    - tests/test_tables.py::test_where
    - tests/test_tables.py::test_bad_condition
    - tests/test_tables.py::test_sort_by_two_keys
    - tests/test_tables.py::test_group
    - tests/test_tables.py::test_join
  reference:
  - name: edit_file
    arguments:
      path: sift/cli.py
      old: |2
            if options.limit:
                rows = rows[: options.limit]
      new: ''
  - name: edit_file
    arguments:
      path: sift/cli.py
      old: to_csv(rows))
      new: 'to_csv(rows[: options.limit]))'
- id: sift-precedence
  tags:
  - feature
  - medium
  user: |
    and/or are evaluated left to right, and there are no parentheses

    `vip = yes or region = north and units > 10` leaves out VIPs with few units. In SQL, and everywhere else I know, `and`
    binds tighter than `or`. Please fix that, and add parentheses and `not` (tighter than `and`) so that the other meaning can
    still be written. Unbalanced parentheses should be a ValueError like other bad conditions.
  world:
    repo: ../repos/sift
    limits:
      test_seconds: 60
    hidden:
      tests/test_precedence.py: |
        from itertools import product

        import pytest
        from checks import same

        from sift.where import compile_condition


        def agrees(text, meaning):
            for a, b, c in product([0, 1], repeat=3):
                same(bool(compile_condition(text)({"a": a, "b": b, "c": c})), bool(meaning(a, b, c)))


        def test_and_binds_tighter():
            agrees("a = 1 or b = 1 and c = 1", lambda a, b, c: a or (b and c))


        def test_parentheses():
            agrees("((a = 1 or (b = 1))) and c = 1", lambda a, b, c: (a or b) and c)


        def test_not():
            agrees("not a = 1 and b = 1", lambda a, b, c: not a and b)
            agrees("not (a = 1 and not not b = 1) or c = 1", lambda a, b, c: not (a and b) or c)


        def test_quoted_words_are_values():
            same(bool(compile_condition("a = '(' or a = 'not'")({"a": "not"})), True)


        def test_unbalanced():
            for text in ["(a = 1", "a = 1)", "()", "not"]:
                with pytest.raises(ValueError):
                    compile_condition(text)
    fail_to_pass:
    - tests/test_precedence.py::test_and_binds_tighter
    - tests/test_precedence.py::test_parentheses
    - tests/test_precedence.py::test_not
    pass_to_pass:
    - tests/test_files.py::test_parse
    - tests/test_files.py::test_write
    - tests/test_files.py::test_command
    - tests/test_precedence.py::test_quoted_words_are_values
    - tests/test_precedence.py::test_unbalanced
    - tests/test_tables.py::test_where
    - tests/test_tables.py::test_bad_condition
    - tests/test_tables.py::test_sort_by_two_keys
    - tests/test_tables.py::test_group
    - tests/test_tables.py::test_join
  reference:
  - name: edit_file
    arguments:
      path: sift/where.py
      old: |2
            test = _comparison(tokens)
            while tokens and tokens[0] in ("and", "or"):
                test = _combine(all if tokens.pop(0) == "and" else any, test, _comparison(tokens))
            return test
      new: |2
            tests = [_conjunction(tokens)]
            while _take(tokens, "or"):
                tests.append(_conjunction(tokens))
            return _combine(any, *tests)


        def _conjunction(tokens):
            tests = [_operand(tokens)]
            while _take(tokens, "and"):
                tests.append(_operand(tokens))
            return _combine(all, *tests)


        def _operand(tokens):
            if _take(tokens, "not"):
                test = _operand(tokens)
                return lambda row: not test(row)
            if not _take(tokens, "("):
                return _comparison(tokens)
            test = _expression(tokens)
            if not _take(tokens, ")"):
                raise ValueError("a parenthesis is never closed")
            return test


        def _take(tokens, word):
            return tokens[:1] == [word] and tokens.pop(0)
- id: sift-join-drops-rows
  tags:
  - bug
  - medium
  user: |
    join() loses rows, and invents some

    Joining customers with orders gives only the last order of each customer. I expect one row for each matching pair, in the
    order of the left table and then the right.

    Also, customers with an empty id get matched to orders with an empty id. Empty should match nothing, as in SQL.
  world:
    repo: ../repos/sift
    limits:
      test_seconds: 60
    hidden:
      tests/test_join_drops_rows.py: |
        from checks import same

        from sift.tables import join


        def pairs(left, right):
            rows = join([{"id": id, "l": n} for n, id in enumerate(left)], [{"id": id, "r": n} for n, id in enumerate(right)], "id")
            return [(row["l"], row["r"]) for row in rows]


        def test_every_pair_in_order():
            same(pairs("bab", "abb"), [(0, 1), (0, 2), (1, 0), (2, 1), (2, 2)])


        def test_empty_matches_nothing():
            same(pairs([None, 1], [1, None]), [(1, 0)])


        def test_zero_is_not_empty():
            same(pairs([0], [0]), [(0, 0)])
    fail_to_pass:
    - tests/test_join_drops_rows.py::test_every_pair_in_order
    - tests/test_join_drops_rows.py::test_empty_matches_nothing
    pass_to_pass:
    - tests/test_files.py::test_parse
    - tests/test_files.py::test_write
    - tests/test_files.py::test_command
    - tests/test_join_drops_rows.py::test_zero_is_not_empty
    - tests/test_tables.py::test_where
    - tests/test_tables.py::test_bad_condition
    - tests/test_tables.py::test_sort_by_two_keys
    - tests/test_tables.py::test_group
    - tests/test_tables.py::test_join
  reference:
  - name: edit_file
    arguments:
      path: sift/tables.py
      old: |2-
            by_key = {row[on]: row for row in right}
            return [{**row, **by_key[row[on]]} for row in left if row[on] in by_key]
      new: |2-
            by_key = {}
            for row in right:
                if row[on] is not None:
                    by_key.setdefault(row[on], []).append(row)
            return [{**row, **match} for row in left for match in by_key.get(row[on], ())]
- id: sift-ragged-rows
  tags:
  - bug
  - medium
  user: |
    KeyError on an export with short rows

    Our CRM leaves off trailing empty cells, so some rows are shorter than the header, and `--where` then dies with a
    KeyError. Those cells should just be empty.

    Rows that are too long are worse: the extra cells silently disappear. That should be a ValueError saying "line N" (the
    line in the file where the row ends, as an editor shows it). A completely empty file also crashes, and should be an
    empty table.
  world:
    repo: ../repos/sift
    limits:
      test_seconds: 60
    hidden:
      tests/test_ragged_rows.py: |
        import pytest
        from checks import same

        from sift.reading import parse


        def test_short_rows():
            same(parse("a,b,c\n1\n"), [{"a": 1, "b": None, "c": None}])


        def test_long_row():
            with pytest.raises(ValueError, match="line 2"):
                parse("a,b\n1,2,3\n")


        def test_line_counts_blank_and_continued_lines():
            with pytest.raises(ValueError, match="line 5"):
                parse('a,b\n"x\ny",2\n\n1,2,3\n')


        def test_empty_file():
            same([parse(""), parse("a,b\n")], [[], []])
    fail_to_pass:
    - tests/test_ragged_rows.py::test_short_rows
    - tests/test_ragged_rows.py::test_long_row
    - tests/test_ragged_rows.py::test_line_counts_blank_and_continued_lines
    - tests/test_ragged_rows.py::test_empty_file
    pass_to_pass:
    - tests/test_files.py::test_parse
    - tests/test_files.py::test_write
    - tests/test_files.py::test_command
    - tests/test_tables.py::test_where
    - tests/test_tables.py::test_bad_condition
    - tests/test_tables.py::test_sort_by_two_keys
    - tests/test_tables.py::test_group
    - tests/test_tables.py::test_join
  reference:
  - name: edit_file
    arguments:
      path: sift/reading.py
      old: |2-
            header, *rows = csv.reader(io.StringIO(text))
            return [dict(zip(header, map(convert, row))) for row in rows if row]
      new: |2-
            reader, table = csv.reader(io.StringIO(text)), []
            header = next(reader, [])
            for row in filter(None, reader):
                if len(row) > len(header):
                    raise ValueError(f"line {reader.line_num}: {len(row)} cells for {len(header)} columns")
                table.append(dict(zip(header, map(convert, row + [""] * len(header)))))
            return table
- id: sift-sort-mixed
  tags:
  - bug
  - medium
  - underspecified
  user:
    goal: |
      --sort crashes on real data

      `TypeError: '<' not supported between instances of 'NoneType' and 'int'`

      The column has some blanks, and a few cells that say things like "n/a". I have opinions on where those should end up.
    facts:
      wanted_order: blanks first so that I notice them, then numbers, then text, in both directions. desc only reverses the
        order among the numbers and among the texts
  world:
    repo: ../repos/sift
    limits:
      test_seconds: 60
    hidden:
      tests/test_sort_mixed.py: |
        from checks import same

        from sift.tables import sort


        def ordered(key):
            return [row["v"] for row in sort([{"v": v} for v in ["n/a", 10, None, 2.5, "low", 0]], [key])]


        def test_ascending():
            same(ordered("v"), [None, 0, 2.5, 10, "low", "n/a"])


        def test_descending():
            same(ordered("v:desc"), [None, 10, 2.5, 0, "n/a", "low"])


        def test_second_key_orders_the_blanks():
            same([row["w"] for row in sort([{"v": None, "w": 2}, {"v": 1, "w": 0}, {"v": None, "w": 1}], ["v", "w"])], [1, 2, 0])
    fail_to_pass:
    - tests/test_sort_mixed.py::test_ascending
    - tests/test_sort_mixed.py::test_descending
    - tests/test_sort_mixed.py::test_second_key_orders_the_blanks
    pass_to_pass:
    - tests/test_files.py::test_parse
    - tests/test_files.py::test_write
    - tests/test_files.py::test_command
    - tests/test_tables.py::test_where
    - tests/test_tables.py::test_bad_condition
    - tests/test_tables.py::test_sort_by_two_keys
    - tests/test_tables.py::test_group
    - tests/test_tables.py::test_join
  reference:
  - name: edit_file
    arguments:
      path: sift/tables.py
      old: '        rows.sort(key=lambda row: row[column], reverse=direction == "desc")'
      new: |2-
                numbers = [row for row in rows if isinstance(row[column], (int, float))]
                texts = [row for row in rows if isinstance(row[column], str)]
                for part in (numbers, texts):
                    part.sort(key=lambda row: row[column], reverse=direction == "desc")
                rows = [row for row in rows if row[column] is None] + numbers + texts
