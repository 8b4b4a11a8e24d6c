"""Time the training and the prediction of PyABSA's BERT-SPC.

time_baselines.py runs this in PyABSA's environment, so it must run on Python 3.12 and cannot
import aspectgraph. It reads job.json and writes timings.json, both in the working directory.
"""

import json
import time
from pathlib import Path
from typing import Any

import spacy
import torch
from pyabsa import AspectPolarityClassification as apc
from pyabsa import DatasetItem
from torch.optim.optimizer import register_optimizer_step_post_hook

TIMED_STEP_COUNT = 5
BATCH_SIZE = 4  # a batch of 16 full-length inputs needs more memory than a laptop has
POLARITY_COUNT = 3
DATASET_DIRECTORY = Path("apc_datasets")
SPACY_MODEL_DIRECTORY = Path("spacy")


def write_dataset(path: Path, pairs: list[tuple[str, str]]) -> None:
    """Write (text, aspect) `pairs` in PyABSA's three-line format, with placeholder labels."""
    entries = (
        f"$T$ {text}\n{aspect}\n{index % POLARITY_COUNT}\n"
        for index, (text, aspect) in enumerate(pairs)
    )
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(entries), encoding="utf-8")


def build_config(encoder_directory: str, window_size: int) -> Any:
    spacy.blank("zh").to_disk(SPACY_MODEL_DIRECTORY)
    config = apc.APCConfigManager.get_apc_config_chinese()
    config.pretrained_bert = encoder_directory
    config.spacy_model = str(SPACY_MODEL_DIRECTORY.resolve())
    config.max_seq_len = window_size
    config.batch_size = BATCH_SIZE
    config.num_epoch = 1
    config.log_step = -1
    config.cache_dataset = False
    return config


def main() -> None:
    job = json.loads(Path("job.json").read_text(encoding="utf-8"))
    pairs = [(" ".join(text.split()), aspect) for text, aspect in job["pairs"]]
    train_pair_count = (1 + TIMED_STEP_COUNT) * BATCH_SIZE  # the first step is a warm-up
    write_dataset(DATASET_DIRECTORY / "sample.train.apc", pairs[:train_pair_count])
    write_dataset(DATASET_DIRECTORY / "sample.test.apc", pairs[:POLARITY_COUNT])
    config = build_config(encoder_directory=job["encoder"], window_size=job["window"])

    step_end_times: list[float] = []
    register_optimizer_step_post_hook(lambda *_: step_end_times.append(time.perf_counter()))
    dataset = DatasetItem("sample", [str(DATASET_DIRECTORY.resolve())])
    trainer = apc.APCTrainer(config, dataset, checkpoint_save_mode=0, auto_device=False)
    training_seconds = step_end_times[TIMED_STEP_COUNT] - step_end_times[0]

    classifier = trainer.load_trained_model()
    inputs = [f"[B-ASP]{aspect}[E-ASP] {text}" for text, aspect in pairs]
    classifier.predict(inputs[:1], print_result=False)  # warm-up
    start_time = time.perf_counter()
    predictions = classifier.predict(inputs, print_result=False, ignore_error=False)
    timings = {
        "seconds": time.perf_counter() - start_time,
        "answers": sum(len(prediction["sentiment"]) for prediction in predictions),
        "training_seconds_per_pair": training_seconds / TIMED_STEP_COUNT / BATCH_SIZE,
        "threads": torch.get_num_threads(),
    }
    Path("timings.json").write_text(json.dumps(timings))


if __name__ == "__main__":
    main()
