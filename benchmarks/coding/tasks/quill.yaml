- id: quill-zero-is-blank
  tags:
  - bug
  - easy
  user: |
    "You have  new messages"

    When the count is 0, `{{ count }}` renders as nothing at all. Same for `False`. Only None and missing values should be
    blank.
  world:
    repo: ../repos/quill
    limits:
      test_seconds: 60
    hidden:
      tests/test_zero_is_blank.py: |
        from checks import same

        from quill import render


        def test_zero():
            same(render("{{ a }} {{ b }} {{ c | length }}", a=0, b=0.0, c=[]), "0 0.0 0")


        def test_false():
            same(render("{{ v }}", v=False), "False")


        def test_none_stays_blank():
            same(render("[{{ v }}{{ missing }}]", v=None), "[]")
    fail_to_pass:
    - tests/test_zero_is_blank.py::test_zero
    - tests/test_zero_is_blank.py::test_false
    pass_to_pass:
    - tests/test_blocks.py::test_if
    - tests/test_blocks.py::test_nested_loops
    - tests/test_blocks.py::test_include
    - tests/test_blocks.py::test_errors_name_the_line
    - tests/test_values.py::test_lookup
    - tests/test_values.py::test_escaping
    - tests/test_values.py::test_filters_chain
    - tests/test_values.py::test_join
    - tests/test_values.py::test_short_text_is_not_truncated
    - tests/test_values.py::test_unknown_filter
    - tests/test_zero_is_blank.py::test_none_stays_blank
  reference:
  - name: edit_file
    arguments:
      path: quill/filters.py
      old: str(value or "")
      new: '"" if value is None else str(value)'
- id: quill-join-xss
  tags:
  - bug
  - medium
  user: |
    Security: join filter lets HTML through

    A customer set one of their tags to `<img src=x onerror=...>` and it arrived unescaped in the digest mail, which uses
    `{{ tags | join }}`.

    Careful with the fix: several templates rely on `{{ lines | join: "<br>" }}` putting real line breaks between the items,
    and some lists contain items that we have already marked `Safe`.
  world:
    repo: ../repos/quill
    limits:
      test_seconds: 60
    hidden:
      tests/test_join_xss.py: |
        from checks import same

        from quill import render
        from quill.filters import Safe


        def test_items_are_escaped_once():
            same(render("{{ v | join }}", v=["<i>", "a&b"]), "&lt;i&gt;, a&amp;b")


        def test_separator_is_kept():
            same(render('{{ v | join: "<br>" }}', v=["<", "b"]), "&lt;<br>b")


        def test_safe_items_are_kept():
            same(render("{{ v | join }}", v=[Safe("<b>x</b>"), "<"]), "<b>x</b>, &lt;")


        def test_zero_is_still_shown():
            same(render("{{ v | join }}", v=[0, 1]), "0, 1")
    fail_to_pass:
    - tests/test_join_xss.py::test_items_are_escaped_once
    - tests/test_join_xss.py::test_separator_is_kept
    - tests/test_join_xss.py::test_safe_items_are_kept
    pass_to_pass:
    - tests/test_blocks.py::test_if
    - tests/test_blocks.py::test_nested_loops
    - tests/test_blocks.py::test_include
    - tests/test_blocks.py::test_errors_name_the_line
    - tests/test_join_xss.py::test_zero_is_still_shown
    - tests/test_values.py::test_lookup
    - tests/test_values.py::test_escaping
    - tests/test_values.py::test_filters_chain
    - tests/test_values.py::test_join
    - tests/test_values.py::test_short_text_is_not_truncated
    - tests/test_values.py::test_unknown_filter
  reference:
  - name: edit_file
    arguments:
      path: quill/filters.py
      old: separator.join(str(item) for item in items)
      new: separator.join(item if isinstance(item, Safe) else html.escape(str(item)) for item in items)
- id: quill-loop-variable-leaks
  tags:
  - bug
  - medium
  user: |
    Mail signed with the wrong name

    Template, shortened:

    ```
    {% for user in mentioned %}@{{ user.name }} {% endfor %}
    Regards, {{ user.name }}
    ```

    The signature shows the last person mentioned rather than the `user` we passed in.
  world:
    repo: ../repos/quill
    limits:
      test_seconds: 60
    hidden:
      tests/test_loop_variable_leaks.py: |
        from checks import same

        from quill import Engine, render


        def test_outer_value_comes_back():
            same(render("{% for u in all %}{{ u }}{% endfor %}-{{ u }}", all="ab", u="me"), "ab-me")


        def test_variable_ends_with_the_loop():
            same(render("{% for u in all %}{% endfor %}[{{ u }}]", all="ab"), "[]")


        def test_same_name_nested():
            same(render("{% for x in rows %}{% for x in x %}{{ x }}{% endfor %}={{ x }};{% endfor %}", rows=["ab"]), "ab=ab;")


        def test_includes_see_the_variable():
            engine = Engine({"list": '{% for x in xs %}{% include "row" %}{% endfor %}', "row": "{{ x }},"})
            same(engine.render("list", {"xs": "ab"}), "a,b,")
    fail_to_pass:
    - tests/test_loop_variable_leaks.py::test_outer_value_comes_back
    - tests/test_loop_variable_leaks.py::test_variable_ends_with_the_loop
    - tests/test_loop_variable_leaks.py::test_same_name_nested
    pass_to_pass:
    - tests/test_blocks.py::test_if
    - tests/test_blocks.py::test_nested_loops
    - tests/test_blocks.py::test_include
    - tests/test_blocks.py::test_errors_name_the_line
    - tests/test_loop_variable_leaks.py::test_includes_see_the_variable
    - tests/test_values.py::test_lookup
    - tests/test_values.py::test_escaping
    - tests/test_values.py::test_filters_chain
    - tests/test_values.py::test_join
    - tests/test_values.py::test_short_text_is_not_truncated
    - tests/test_values.py::test_unknown_filter
  reference:
  - name: edit_file
    arguments:
      path: quill/engine.py
      old: |2-
                    context[name] = item
                    parts.append(self._nodes(body, context))
      new: '            parts.append(self._nodes(body, {**context, name: item}))'
- id: quill-pipe-in-string
  tags:
  - bug
  - medium
  - canary
  user: |
    Can't use | as a separator

    `{{ links | join: " | " }}` fails with `unknown filter '"'`. There is a failing test in tests/test_footer.py. A pipe
    inside a quoted string should just be text.
  world:
    repo: ../repos/quill
    files:
      tests/test_footer.py: |
        from checks import same

        from quill import render


        def test_footer_links():
            same(render('{{ links | join: " | " }}', links=["Help", "Terms"]), "Help | Terms")
    limits:
      test_seconds: 60
    hidden:
      tests/test_pipe_in_string.py: |
        from checks import same

        from quill import render


        def test_other_separators():
            same(render("""{{ v | join: "||" }} {{ v | join: '|' | upper }}""", v="ab"), "a||b A|B")


        def test_literal_at_the_start():
            same(render('{{ "a|b" | upper }}'), "A|B")


        def test_quote_inside_the_other_kind():
            same(render("""{{ v | default: "it's | fine" | safe }}"""), "it's | fine")


        def test_two_strings():
            same(render('{{ v | default: "x|y" | join: "|" }}'), "x|||y")
    fail_to_pass:
    - tests/test_footer.py::test_footer_links
    - tests/test_pipe_in_string.py::test_other_separators
    - tests/test_pipe_in_string.py::test_literal_at_the_start
    - tests/test_pipe_in_string.py::test_quote_inside_the_other_kind
    - tests/test_pipe_in_string.py::test_two_strings
    pass_to_pass:
    - tests/test_blocks.py::test_if
    - tests/test_blocks.py::test_nested_loops
    - tests/test_blocks.py::test_include
    - tests/test_blocks.py::test_errors_name_the_line
    - tests/test_values.py::test_lookup
    - tests/test_values.py::test_escaping
    - tests/test_values.py::test_filters_chain
    - tests/test_values.py::test_join
    - tests/test_values.py::test_short_text_is_not_truncated
    - tests/test_values.py::test_unknown_filter
  reference:
  - name: edit_file
    arguments:
      path: quill/expressions.py
      old: from .errors import
      new: |-
        import re

        from .errors import
  - name: edit_file
    arguments:
      path: quill/expressions.py
      old: expression.split("|")
      new: re.findall(r"""(?:"[^"]*"|'[^']*'|[^|])+""", expression) or [""]
- id: quill-elif
  tags:
  - feature
  - medium
  user: |
    Add {% elif %}

    Our shipping mail has four nested if/else blocks and ends in a row of endifs. I'd like to write
    `{% if a %}..{% elif b %}..{% elif c %}..{% else %}..{% endif %}` as in Jinja. An elif after the else, or outside an if,
    should be a TemplateError.
  world:
    repo: ../repos/quill
    limits:
      test_seconds: 60
    hidden:
      tests/test_elif.py: |
        import pytest
        from checks import same

        from quill import TemplateError, render

        CHAIN = "{% if a %}A{% elif b %}B{% elif c | length %}C{% else %}D{% endif %}."


        def test_first_true_branch_wins():
            cases = [{"a": 1, "b": 1}, {"b": 1, "c": "x"}, {"c": "x"}, {"c": ""}]
            same([render(CHAIN, **case) for case in cases], ["A.", "B.", "C.", "D."])


        def test_without_else():
            same(render("{% if a %}A{% elif b %}B{% endif %}."), ".")


        def test_nested():
            same(render("{% if a %}{% if b %}1{% elif a %}2{% endif %}{% elif a %}3{% endif %}", a=1), "2")


        def test_misplaced():
            for source in ["{% elif a %}", "{% if a %}{% else %}{% elif b %}{% endif %}", "{% if a %}{% elif b %}"]:
                with pytest.raises(TemplateError):
                    render(source)
    fail_to_pass:
    - tests/test_elif.py::test_first_true_branch_wins
    - tests/test_elif.py::test_without_else
    - tests/test_elif.py::test_nested
    pass_to_pass:
    - tests/test_blocks.py::test_if
    - tests/test_blocks.py::test_nested_loops
    - tests/test_blocks.py::test_include
    - tests/test_blocks.py::test_errors_name_the_line
    - tests/test_elif.py::test_misplaced
    - tests/test_values.py::test_lookup
    - tests/test_values.py::test_escaping
    - tests/test_values.py::test_filters_chain
    - tests/test_values.py::test_join
    - tests/test_values.py::test_short_text_is_not_truncated
    - tests/test_values.py::test_unknown_filter
  reference:
  - name: edit_file
    arguments:
      path: quill/parser.py
      old: |
        ("else", "endif"))
      new: |
        ("elif", "else", "endif"))
            word, _, rest = closer.text.partition(" ")
            if word == "elif":
                return ("if", condition, then, [_if(tokens, opener, rest.strip())])
- id: quill-trim-whitespace
  tags:
  - feature
  - medium
  user: |
    Whitespace control and comments

    Plain-text mails are full of blank lines where the tags were. Could we borrow two things from Jinja?

    1. A minus just inside a tag strips all whitespace on that side: `{%- ... -%}` and `{{- ... -}}`.
    2. `{# comments #}`, which can span lines, can contain tags, and render as nothing. The minus works for them too.

    Line numbers in errors must still point at the right line of the source.
  world:
    repo: ../repos/quill
    limits:
      test_seconds: 60
    hidden:
      tests/test_trim_whitespace.py: |
        import pytest
        from checks import same

        from quill import TemplateError, render


        def test_each_side():
            same([render("a \n {{- v }} b", v="x"), render("a {{ v -}} \n\t b", v="x")], ["ax b", "a xb"])


        def test_blocks():
            same(render("{% for x in xs -%}\n  {{ x }}\n{%- endfor %}\n", xs="ab"), "ab\n")


        def test_values_are_not_stripped():
            same(render("{{ a }}{{- b -}}{{ a }}", a=" ", b="x"), " x ")


        def test_comments():
            same([render("a {# {% if %}\n{{ b }} #} c"), render("a {#- b -#} c")], ["a  c", "ac"])


        def test_line_numbers():
            with pytest.raises(TemplateError) as caught:
                render("{# one\ntwo #}{{ v -}}\n\n\n{%- oops %}")
            same(caught.value.line, 5)
    fail_to_pass:
    - tests/test_trim_whitespace.py::test_each_side
    - tests/test_trim_whitespace.py::test_blocks
    - tests/test_trim_whitespace.py::test_values_are_not_stripped
    - tests/test_trim_whitespace.py::test_comments
    pass_to_pass:
    - tests/test_blocks.py::test_if
    - tests/test_blocks.py::test_nested_loops
    - tests/test_blocks.py::test_include
    - tests/test_blocks.py::test_errors_name_the_line
    - tests/test_trim_whitespace.py::test_line_numbers
    - tests/test_values.py::test_lookup
    - tests/test_values.py::test_escaping
    - tests/test_values.py::test_filters_chain
    - tests/test_values.py::test_join
    - tests/test_values.py::test_short_text_is_not_truncated
    - tests/test_values.py::test_unknown_filter
  reference:
  - name: edit_file
    arguments:
      path: quill/lexer.py
      old: '|\{%.*?%\})"'
      new: '|\{%.*?%\}|\{#.*?#\})"'
  - name: edit_file
    arguments:
      path: quill/lexer.py
      old: |2
            for index, piece in enumerate(_TAG.split(source)):
                if index % 2:
                    yield Token(_KINDS[piece[:2]], piece[2:-2].strip(), line)
                elif piece:
                    yield Token("text", piece, line)
      new: |2
            pieces = _TAG.split(source)
            for index, piece in enumerate(pieces):
                if index % 2 == 0:
                    text = piece.lstrip() if index and pieces[index - 1][-3] == "-" else piece
                    if index + 1 < len(pieces) and pieces[index + 1][2] == "-":
                        text = text.rstrip()
                    yield Token("text", text, line)
                elif piece[:2] in _KINDS:
                    yield Token(_KINDS[piece[:2]], piece[2:-2].removeprefix("-").removesuffix("-").strip(), line)
- id: quill-include-cycle
  tags:
  - bug
  - medium
  user: |
    RecursionError when templates include each other

    An editor made "header" include "nav" and "nav" include "header", and the worker died with a thousand-line traceback.
    This should be a TemplateError that shows the loop, like `header -> nav -> header`.

    Including the same template twice in a row is legitimate and has to keep working, and the engine is long-lived, so it
    has to stay usable after such an error. We don't use recursive templates on purpose anywhere.
  world:
    repo: ../repos/quill
    limits:
      test_seconds: 60
    hidden:
      tests/test_include_cycle.py: |
        import pytest
        from checks import same

        from quill import Engine, TemplateError


        def test_loop_is_shown():
            engine = Engine({"page": '{% include "header" %}', "header": '{% include "nav" %}', "nav": '{% include "header" %}'})
            with pytest.raises(TemplateError, match="header -> nav -> header"):
                engine.render("page", {})


        def test_usable_afterwards():
            engine = Engine({"a": 'x{% if again %}{% include "a" %}{% endif %}'})
            with pytest.raises(TemplateError, match="a -> a"):
                engine.render("a", {"again": True})
            same(engine.render("a", {}), "x")


        def test_repeats_are_fine():
            engine = Engine({"a": '{% include "b" %}{% include "c" %}{% include "c" %}', "b": '{% include "c" %}', "c": "x"})
            same(engine.render("a", {}), "xxx")
    fail_to_pass:
    - tests/test_include_cycle.py::test_loop_is_shown
    - tests/test_include_cycle.py::test_usable_afterwards
    pass_to_pass:
    - tests/test_blocks.py::test_if
    - tests/test_blocks.py::test_nested_loops
    - tests/test_blocks.py::test_include
    - tests/test_blocks.py::test_errors_name_the_line
    - tests/test_include_cycle.py::test_repeats_are_fine
    - tests/test_values.py::test_lookup
    - tests/test_values.py::test_escaping
    - tests/test_values.py::test_filters_chain
    - tests/test_values.py::test_join
    - tests/test_values.py::test_short_text_is_not_truncated
    - tests/test_values.py::test_unknown_filter
  reference:
  - name: edit_file
    arguments:
      path: quill/engine.py
      old: 'class Engine:'
      new: |-
        _OPEN = object()  # the context's key for the templates that are being rendered


        class Engine:
  - name: edit_file
    arguments:
      path: quill/engine.py
      old: '        return self._nodes(parse(self.templates[name]), context)'
      new: |2-
                chain = context.get(_OPEN, ())
                if name in chain:
                    raise TemplateError("templates include each other: " + " -> ".join([*chain[chain.index(name) :], name]))
                return self._nodes(parse(self.templates[name]), {**context, _OPEN: (*chain, name)})
- id: quill-truncate
  tags:
  - bug
  - easy
  - underspecified
  user:
    goal: |
      truncate looks bad in subject lines

      Marketing isn't happy with what `truncate` does to long product names. Can you make it work the way they want?
    facts:
      what_marketing_wants: keep as many whole words as fit, then the single character … with no space before it. The result
        must not be longer than the length, counting that character. Cut inside a word only if not even the first word fits
  world:
    repo: ../repos/quill
    limits:
      test_seconds: 60
    hidden:
      tests/test_truncate.py: |
        from checks import same

        from quill import render


        def cut(text, length):
            return render("{{ text | truncate: length }}", text=text, length=length)


        def test_whole_words():
            same(cut("Walnut standing desk", 12), "Walnut…")


        def test_word_that_just_fits():
            same([cut("Walnut standing desk", 16), cut("Walnut standing desk", 15)], ["Walnut standing…", "Walnut…"])


        def test_one_long_word():
            same(cut("Weatherproofing", 6), "Weath…")
    fail_to_pass:
    - tests/test_truncate.py::test_whole_words
    - tests/test_truncate.py::test_word_that_just_fits
    - tests/test_truncate.py::test_one_long_word
    pass_to_pass:
    - tests/test_blocks.py::test_if
    - tests/test_blocks.py::test_nested_loops
    - tests/test_blocks.py::test_include
    - tests/test_blocks.py::test_errors_name_the_line
    - tests/test_values.py::test_lookup
    - tests/test_values.py::test_escaping
    - tests/test_values.py::test_filters_chain
    - tests/test_values.py::test_join
    - tests/test_values.py::test_short_text_is_not_truncated
    - tests/test_values.py::test_unknown_filter
  reference:
  - name: edit_file
    arguments:
      path: quill/filters.py
      old: '    return text if len(text) <= length else text[:length] + "..."'
      new: |2-
            if len(text) <= length:
                return text
            return (text[:length].rpartition(" ")[0].rstrip() or text[: length - 1]) + "…"
