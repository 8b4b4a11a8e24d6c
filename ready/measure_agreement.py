"""Measure the agreement between two independent labelling passes over part of the test split."""

from collections import defaultdict

from aspectgraph.data.catalogue import GENERAL_NAME, get_bundled_directory
from aspectgraph.data.general import read_label_rows
from aspectgraph.files import write_json
from aspectgraph.schema import POLARITIES, OpinionTuple
from opinion_scores import compute_f1_scores, compute_overlap_f1
from ready_paths import METRICS_DIRECTORY

LABELS_DIRECTORY = get_bundled_directory(GENERAL_NAME) / "labels"


def group_opinions(
    rows: list[dict[str, str]], categories: list[str]
) -> dict[str, list[OpinionTuple]]:
    opinions_by_id = defaultdict(list)
    for row in rows:
        if row["aspect"]:
            opinion = OpinionTuple(
                term_span=(int(row["start"]), int(row["end"])) if row["start"] else None,
                opinion_span=(int(row["opinion_start"]), int(row["opinion_end"])),
                category_index=categories.index(row["aspect"]),
                label=POLARITIES.index(row["polarity"]),
            )
            opinions_by_id[row["id"]].append(opinion)
    return opinions_by_id


def main() -> None:
    first_rows = read_label_rows(LABELS_DIRECTORY / "test.csv")
    second_rows = read_label_rows(LABELS_DIRECTORY / "second-pass.csv")
    categories = sorted({row["aspect"] for row in first_rows + second_rows})
    review_ids = sorted({row["id"] for row in second_rows})
    first, second = (
        [opinions_by_id[review_id] for review_id in review_ids]
        for opinions_by_id in (
            group_opinions(first_rows, categories),
            group_opinions(second_rows, categories),
        )
    )
    agreement = compute_f1_scores(first, second) | {"overlap_f1": compute_overlap_f1(first, second)}
    write_json(METRICS_DIRECTORY / "agreement.json", agreement)


if __name__ == "__main__":
    main()
