"""Read the XML files of SemEval 2014 to 2016."""

from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

from aspectgraph.data.file_readers import GENERATED_HEADER_LINE_NUMBER, RawRow, read_lines

_ANNOTATION_TAGS = ("aspectTerm", "aspectCategory", "Opinion")
_ANNOTATION_COLUMNS = ("category", "term", "start", "end", "polarity")


def read_semeval_rows(path: Path, encoding: str) -> Iterator[RawRow]:
    """Yield a header, then one row per annotation. A sentence without any yields one row.

    The 2014 format has separate `aspectTerm` and `aspectCategory` elements. The 2015 and 2016
    formats have `Opinion` elements with both a term and a category.
    """
    header = ["id", "text", *_ANNOTATION_COLUMNS]
    yield RawRow(line_number=GENERATED_HEADER_LINE_NUMBER, cells=header)
    blank_annotation = [""] * len(_ANNOTATION_COLUMNS)
    sentences = _read_sentence_elements(path, encoding)
    for sentence_index, (line_number, sentence) in enumerate(sentences):
        review_id = sentence.get("id", str(sentence_index))
        text = sentence.findtext("text", "")
        annotations = [
            _get_annotation_cells(element)
            for element in sentence.iter()
            if element.tag in _ANNOTATION_TAGS
        ]
        for annotation_cells in annotations or [blank_annotation]:
            yield RawRow(line_number=line_number, cells=[review_id, text, *annotation_cells])


def _read_sentence_elements(path: Path, encoding: str) -> Iterator[tuple[int, ElementTree.Element]]:
    """Yield each `sentence` element with the line number of its end tag."""
    parser: ElementTree.XMLPullParser = ElementTree.XMLPullParser(["end"])
    for line_number, line in enumerate(read_lines(path, encoding), 1):
        parser.feed(line)
        for *_, element in parser.read_events():
            if isinstance(element, ElementTree.Element) and element.tag == "sentence":
                yield line_number, element
                element.clear()
    parser.close()


def _get_annotation_cells(element: ElementTree.Element) -> list[str]:
    term = element.get("term") or element.get("target", "")
    start, end = element.get("from", ""), element.get("to", "")
    if term == "NULL":  # an implicit aspect
        term = start = end = ""
    return [element.get("category", ""), term, start, end, element.get("polarity", "")]
