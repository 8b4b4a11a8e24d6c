"""The training runs that params.yaml defines, and their records in results/runs.

A table has rows, a row has one run per seed, and a finished run has one record. A record's keys
are a storage format: they do not follow renames in the code.
"""

import hashlib
import json
import random
import subprocess
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from ruamel.yaml import YAML

from aspectgraph.data.catalogue import CATALOGUE_NAMES
from aspectgraph.data.download import read_source
from aspectgraph.data.splits import assign_splits, select_stable_sample
from aspectgraph.data.table_loader import open_table
from aspectgraph.errors import UserError
from aspectgraph.evaluation.tuple_metrics import MATCH_KEYS
from aspectgraph.files import write_atomically
from aspectgraph.inference.predictions import Predictions
from aspectgraph.schema import Corpus
from aspectgraph.settings import DataSettings, Settings

BENCHMARKS_DIRECTORY = Path(__file__).parent
PARAMS = YAML(typ="safe").load(BENCHMARKS_DIRECTORY / "params.yaml")
DATA_DIRECTORY = BENCHMARKS_DIRECTORY / PARAMS["data_directory"]
RESULTS_DIRECTORY = BENCHMARKS_DIRECTORY / "results"
RUNS_DIRECTORY = RESULTS_DIRECTORY / "runs"
WORK_DIRECTORY = BENCHMARKS_DIRECTORY / "work"  # caches, checkpoints and models; safe to delete

type RunRecord = dict[str, Any]


class Run(NamedTuple):
    settings: Settings
    max_train_reviews: int | None  # None keeps the whole training split

    def load_corpus(self) -> Corpus:
        """Return the corpus, with its training split downsampled to `max_train_reviews`."""
        corpus = _load_full_corpus(self.settings.data.model_dump_json())
        train_indices = corpus.get_split_indices("train")
        sample_size = self.max_train_reviews or len(train_indices)
        sampled_indices = set(select_stable_sample(corpus.reviews, train_indices, sample_size))
        return corpus.select_reviews(
            index
            for index, review in enumerate(corpus.reviews)
            if review.split != "train" or index in sampled_indices
        )

    def build_identity(self) -> dict[str, Any]:
        """Return the fields that a record must match to be the result of this run."""
        return {
            "behaviour": PARAMS["behaviour"],
            "data": _compute_data_digest(self.settings.data.model_dump_json()),
            "train_reviews": self.max_train_reviews,
            "settings": _dump_effective_settings(self.settings),
        }

    def find_record(self, records: list[RunRecord]) -> RunRecord | None:
        identity = self.build_identity()
        return next((record for record in records if identity.items() <= record.items()), None)


def plan_table(table_name: str) -> dict[str, list[Run]]:
    """Map each row of a table to its runs, one per seed.

    A row with `best_of` is omitted until the table that it names is complete.
    """
    table = PARAMS["tables"][table_name]
    seed_count = table.get("seeds", PARAMS["seeds"])
    runs_by_row = {}
    for row_name, row_overrides in table["rows"].items():
        overrides = PARAMS["common"] | table["shared"] | row_overrides
        if tuning_table_name := overrides.pop("best_of", None):
            best_row_name = _find_best_row(tuning_table_name)
            if best_row_name is None:
                continue
            overrides |= PARAMS["tables"][tuning_table_name]["rows"][best_row_name]
        max_train_reviews = overrides.pop("train_reviews", None)
        runs_by_row[row_name] = [
            Run(
                settings=Settings().apply_overrides(overrides | {"train.seed": seed}),
                max_train_reviews=max_train_reviews,
            )
            for seed in range(seed_count)
        ]
    return runs_by_row


def plan_source_runs(source: str) -> list[Run]:
    """Return the distinct runs of all tables whose `data.source` is `source`."""
    distinct_runs: list[Run] = []
    for table_name, table in PARAMS["tables"].items():
        if table["shared"]["data.source"] != source:
            continue
        for row_runs in plan_table(table_name).values():
            distinct_runs += [run for run in row_runs if run not in distinct_runs]
    return distinct_runs


def plan_default_run(table_name: str) -> Run:
    """Return the first seed of the table's `default` row."""
    return plan_table(table_name)["default"][0]


def load_shop_texts(review_count: int) -> list[str]:
    """Return a seeded random sample of the unlabelled shop reviews."""
    rows = open_table(DATA_DIRECTORY / PARAMS["shop_reviews"]).iter_rows()
    return random.Random(0).sample([row.text for row in rows], review_count)


def find_complete_records(runs: list[Run]) -> list[RunRecord]:
    """Return the record of each of `runs`, which share one source, or [] if any is missing."""
    source_records = read_records(runs[0].settings.data.source)
    records = [record for run in runs if (record := run.find_record(source_records))]
    return records if len(records) == len(runs) else []


def read_records(source: str) -> list[RunRecord]:
    """Read the run records of `source`. A setting that a record lacks takes its default.

    Raises:
        UserError: A record is invalid. Skipping it would delete it at the next write.
    """
    path = RUNS_DIRECTORY / f"{source}.jsonl"
    lines = path.read_text(encoding="utf-8").splitlines() if path.exists() else []
    records = []
    for line_number, line in enumerate(lines, start=1):
        try:
            record = json.loads(line)
            settings = Settings(**record["settings"])
        except (ValueError, KeyError, TypeError) as error:
            reason = " ".join(str(error).split())
            raise UserError(f"{path}, line {line_number}: invalid run record: {reason}") from None
        records.append(record | {"settings": _dump_effective_settings(settings)})
    return records


def write_records(source: str, records: list[RunRecord]) -> None:
    lines = (json.dumps(record, ensure_ascii=False, separators=(",", ":")) for record in records)
    with write_atomically(RUNS_DIRECTORY / f"{source}.jsonl") as temporary_path:
        temporary_path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def encode_predictions(predictions: Predictions) -> str:
    """Return one letter per review and aspect: a, b or c for the polarity.

    The letter is uppercase if the aspect is predicted to be mentioned.
    """
    character_codes = ord("a") + predictions.polarity
    if predictions.mentioned is not None:
        uppercase_codes = ord("A") + predictions.polarity
        character_codes = np.where(predictions.mentioned, uppercase_codes, character_codes)
    return character_codes.astype(np.uint8).tobytes().decode()


def decode_predictions(record: RunRecord, shape: tuple[int, ...]) -> Predictions:
    """Return the test predictions of `record` as arrays of the (reviews, aspects) `shape`."""
    character_codes = _to_character_codes(record["verdicts"]).reshape(shape)
    is_uppercase = character_codes < ord("a")
    detects_categories = record["test"]["official_f1"] is not None
    return Predictions(
        mentioned=is_uppercase if detects_categories else None,
        polarity=character_codes - np.where(is_uppercase, ord("A"), ord("a")),
    )


def encode_match_counts(match_counts: np.ndarray) -> str:
    """Return one character per value of a `count_matches` array, as an offset from "0"."""
    return "".join(map(chr, ord("0") + match_counts.ravel()))


def decode_match_counts(record: RunRecord) -> np.ndarray:
    """Return the (reviews, metrics, 2) match counts of `record` on the test split."""
    match_counts = _to_character_codes(record["matches"]) - ord("0")
    return match_counts.reshape(-1, len(MATCH_KEYS), 2)


def get_current_commit() -> str:
    """Return the short hash of HEAD, with the suffix `-dirty` if src/ has uncommitted changes."""

    def run_git(*arguments: str) -> str:
        command = ["git", *arguments]
        return subprocess.check_output(command, cwd=BENCHMARKS_DIRECTORY, text=True).strip()

    commit = run_git("rev-parse", "--short", "HEAD")
    return f"{commit}-dirty" if run_git("status", "--short", "../src") else commit


def _find_best_row(table_name: str) -> str | None:
    """Return the row with the highest mean dev score, or None if the table is incomplete."""
    records_by_row = {
        row_name: find_complete_records(runs) for row_name, runs in plan_table(table_name).items()
    }
    if not all(records_by_row.values()):
        return None

    def sum_dev_scores(row_name: str) -> float:
        return sum(record["dev_score"] for record in records_by_row[row_name])

    candidate_names = PARAMS["tables"][table_name].get("choices", records_by_row)
    return max(candidate_names, key=sum_dev_scores)


def _to_character_codes(text: str) -> np.ndarray:
    return np.array([ord(character) for character in text])


def _dump_effective_settings(settings: Settings) -> dict[str, Any]:
    """Return `settings` as a dictionary, without the keys that cannot affect the run."""
    unused_train_keys = set()
    if not settings.encoder.tune_layers:
        unused_train_keys = {"encoder_learning_rate", "layer_decay"}
    return settings.model_dump(
        exclude={
            "data": {"encoding", "sheets"},
            "search": True,
            "student": True,
            "train": unused_train_keys,
        }
    )


@cache
def _load_full_corpus(data_settings_json: str) -> Corpus:
    """Load a corpus from the data directory if it is there, otherwise from the catalogue.

    The settings are passed as JSON because the cache requires a hashable key.
    """
    settings = DataSettings.model_validate_json(data_settings_json)
    local_path = DATA_DIRECTORY / settings.source
    if local_path.exists():
        settings = settings.model_copy(update={"source": str(local_path)})
    elif settings.source not in CATALOGUE_NAMES:
        raise UserError(f"{settings.source} is not in the catalogue: put its files in {local_path}")
    return assign_splits(read_source(settings), settings)


@cache
def _compute_data_digest(data_settings_json: str) -> str:
    corpus = _load_full_corpus(data_settings_json)
    inputs = [(review.text, review.split, review.term_spans) for review in corpus.reviews]
    labels = corpus.build_tuples(range(len(inputs))) or corpus.build_labels().tolist()
    # JSON writes named tuples as arrays, so the digest does not depend on names in the code.
    return hashlib.sha256(json.dumps([inputs, labels]).encode()).hexdigest()[:12]
