from types import SimpleNamespace

import pytest
from checks import same

from quill import TemplateError, render


def test_lookup():
    same(render("{{ a.b.c }}|{{ a.nope.c }}", a={"b": SimpleNamespace(c="x")}), "x|")


def test_escaping():
    same(render("{{ v }} {{ v | safe }}", v="<b>"), "&lt;b&gt; <b>")


def test_filters_chain():
    same(render('{{ name | default: "you" | upper }}'), "YOU")


def test_join():
    same(render('{{ v | join }} {{ v | join: "-" }}', v=[1, 2]), "1, 2 1-2")


def test_short_text_is_not_truncated():
    same(render("{{ v | truncate: 5 }}", v="hello"), "hello")


def test_unknown_filter():
    with pytest.raises(TemplateError):
        render("{{ v | shout }}")
