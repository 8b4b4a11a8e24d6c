"""A taxonomy is read from YAML, a sheet or a mapping."""

import pandas as pd
import pytest

from aspectgraph import UserError
from aspectgraph.data.taxonomy_file import read_taxonomy

ENTRIES = {"续航": ["电池", "待机", "battery life"], "隔音": [], "618": ["1.50", "no"]}


@pytest.mark.parametrize(
    ("file_name", "content"),
    [
        ("a.yaml", "续航: [电池, 待机, battery life]\n隔音: []\n618: [1.50, no]"),
        ("a.yml", "续航:\n- 电池，待机\n- battery life\n隔音:\n618: 1.50、no"),
        ("a.yaml", "续航: 电池 待机；battery life # note\n隔音: null\n618: [1.50, no]"),
        ("a.json", '{"续航": ["电池", "待机", "battery life"], "隔音": null, "618": [1.50, "no"]}'),
        ("a.csv", "方面,关键词\n续航,电池、待机、battery life\n隔音,\n618,1.50；no"),
        ("a.csv", "项目,示例词\n续航,电池\n,待机\n隔音\n\n续航,battery life\n618,1.50|no"),
        ("a.csv", "续航,电池,待机,battery life\n隔音\n618,1.50,no"),
        ("a.tsv", "aspect\tterms\n续航\t电池, 待机, battery life\n隔音\t\n618\t1.50, no"),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_read_taxonomy_accepts_common_layouts(tmp_path, file_name, content, encoding):
    path = tmp_path / file_name
    path.write_text(content, encoding)

    assert read_taxonomy(str(path)) == ENTRIES


def test_undetectable_encoding_is_reported_with_applicable_advice(tmp_path):
    (tmp_path / "a.csv").write_text("续航,电池,待机,battery life\n隔音\n618,1.50,no", "gb18030")

    with pytest.raises(UserError, match=r"encoding of .*a.csv: use UTF-8 or .xlsx$"):
        read_taxonomy(tmp_path / "a.csv")


@pytest.mark.parametrize("has_header", [False, True])
def test_read_taxonomy_accepts_workbook(tmp_path, has_header):
    frame = pd.DataFrame({"aspect": list(ENTRIES), "words": map("\n".join, ENTRIES.values())})
    frame.to_excel(tmp_path / "a.xlsx", index=False, header=has_header)

    assert read_taxonomy(tmp_path / "a.xlsx") == ENTRIES


def test_read_taxonomy_accepts_mapping_with_any_iterables():
    mapping = {"续航": pd.Series(ENTRIES["续航"]), "隔音": None, "618": "1.50,no"}

    assert read_taxonomy(mapping) == ENTRIES


@pytest.mark.parametrize(
    ("file_name", "content", "expected_message"),
    [
        ("a.yaml", None, "a.yaml"),
        ("a.yaml", "# nothing", "got no aspect"),
        ("a.yaml", "续航：[电池]", "ASCII colon and a space; got '续航：.电池.'"),
        ("a.yaml", "隔音: []\n续航: [电池\n配送: []", r"a.yaml, line \d"),
        ("a.yaml", "续航: [电池]\n续航: [待机]", "line 2: found duplicate key"),
        ("a.yaml", "续航: {words: [电池]}", "续航 must have a list of strings"),
        ("a.yaml", "'': [电池]", "non-blank string"),
        ("a.csv", "aspect,words", "got no aspect"),
        ("a.csv", ",电池", "line 1: expected an aspect"),
        ("a.csv", "aspect,words,notes\n续航,电池,重要", "expected two columns"),
    ],
)
def test_read_taxonomy_rejects_invalid_file(tmp_path, file_name, content, expected_message):
    if content:
        (tmp_path / file_name).write_text(content, "utf-8")

    with pytest.raises(UserError, match=expected_message) as error_info:
        read_taxonomy(tmp_path / file_name)

    assert "\n" not in str(error_info.value)


@pytest.mark.parametrize("source", [{}, ["续航"], {1: ["电池"]}, {"续航": [5]}])
def test_read_taxonomy_rejects_invalid_object(source):
    with pytest.raises(UserError, match=r"^taxonomy: "):
        read_taxonomy(source)
