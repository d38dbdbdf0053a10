from checks import same

from sift.cli import main
from sift.reading import parse
from sift.writing import to_csv


def test_parse():
    same(parse('a,b,c,d\n1,-2.5,"x, y",\n\n'), [{"a": 1, "b": -2.5, "c": "x, y", "d": None}])


def test_write():
    same([to_csv([{"a": 1, "b": None}]), to_csv([])], ["a,b\n1,\n", ""])


def test_command(tmp_path, capsys):
    (tmp_path / "t.csv").write_text("name,units\na,5\nb,20\nc,12\n")
    same(main([str(tmp_path / "t.csv"), "--where", "units > 10", "--sort", "units"]), 0)
    same(capsys.readouterr().out, "name,units\nc,12\nb,20\n")
