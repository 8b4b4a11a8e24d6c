"""Print predictions as a table on the console."""

import sys
from collections.abc import Iterable

from rich import box
from rich.console import Console
from rich.table import Column, Table

from aspectgraph.analysis.output_table import list_outcomes
from aspectgraph.analysis.table_prediction import RowResult


def print_results(row_results: Iterable[RowResult], show_pairs: bool) -> None:
    """Print a row per opinion and per unmentioned aspect.

    `show_pairs` adds a column with the term and the opinion words.
    """
    headers = ["id", "aspect", "p_aspect", "polarity", "confidence", "opinion", "evidence"]
    if not show_pairs:
        headers.remove("opinion")
    columns = (Column(header, overflow="fold", no_wrap=header == "polarity") for header in headers)
    table = Table(*columns, box=box.SIMPLE_HEAD, collapse_padding=True)
    for row_result in row_results:
        review_id = row_result.row.id
        for _, status, aspect, opinion in list_outcomes(row_result):
            if opinion is None:
                table.add_row(review_id, aspect, "", status)
                continue
            cells = {
                "id": review_id,
                "aspect": opinion.aspect,
                "p_aspect": "" if opinion.p_aspect is None else f"{opinion.p_aspect:.2f}",
                "polarity": opinion.polarity,
                "confidence": f"{opinion.confidence:.2f}",
                "opinion": opinion.pair,
                "evidence": opinion.evidence,
            }
            table.add_row(*(cells[header] for header in headers))
    # Characters that the console's encoding lacks, such as emoji in GBK, are printed as escapes.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    Console(markup=False, emoji=False, highlight=False).print(table)
