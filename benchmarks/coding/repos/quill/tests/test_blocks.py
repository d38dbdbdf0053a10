import pytest
from checks import same

from quill import Engine, TemplateError, render


def test_if():
    same([render("{% if v %}yes{% else %}no{% endif %}", v=v) for v in (1, [])], ["yes", "no"])


def test_nested_loops():
    same(render("{% for r in rows %}{% for c in r %}{{ c }}{% endfor %};{% endfor %}", rows=["ab", "c"]), "ab;c;")


def test_include():
    same(Engine({"page": 'Hi {% include "who" %}', "who": "{{ name }}"}).render("page", {"name": "Al"}), "Hi Al")


def test_errors_name_the_line():
    with pytest.raises(TemplateError) as caught:
        render("one\ntwo {% if v %}\nthree")
    same(caught.value.line, 2)
