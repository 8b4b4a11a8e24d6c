"""Train the default model on the AI Challenger subset with and without spliced reviews."""

from typing import Any

from ruamel.yaml import YAML

from aspectgraph import Analyzer
from aspectgraph.evaluation.polarity_leak import measure_polarity_leak, parse_probe_clauses
from aspectgraph.files import write_json
from aspectgraph.settings import SpliceSettings
from aspectgraph.training.pipeline import evaluate_split, train_on_corpus
from run_records import (
    BENCHMARKS_DIRECTORY,
    RESULTS_DIRECTORY,
    WORK_DIRECTORY,
    Run,
    plan_default_run,
)
from train_runs import get_device_name


def measure_run(run: Run, splice_ratio: float) -> dict[str, Any]:
    settings = run.settings.apply_overrides({"splice.ratio": splice_ratio})
    trained = train_on_corpus(run.load_corpus(), settings, WORK_DIRECTORY)
    probes = YAML(typ="safe").load(BENCHMARKS_DIRECTORY / "leak_probes.yaml")
    analyzer = Analyzer(trained.model.metadata, trained.model)
    return {
        "splice_ratio": splice_ratio,
        "seed": settings.train.seed,
        "device": get_device_name(trained.model.network.encoder.device),
        "dev_score": trained.best_epoch["dev_score"],
        "leak": measure_polarity_leak(
            analyzer.predict, parse_probe_clauses(probes[settings.data.source])
        ),
        **{
            split: evaluate_split(trained.model, trained.dataset, split, settings).metrics
            for split in ("dev", "test")
        },
    }


def main() -> None:
    run = plan_default_run("aic")
    records = [measure_run(run, ratio) for ratio in (0, SpliceSettings().ratio)]
    write_json(RESULTS_DIRECTORY / "polarity_leak.json", records)


if __name__ == "__main__":
    main()
