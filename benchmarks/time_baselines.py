"""Time the baselines of measure_speed.py, which run their encoder once per aspect or prompt."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import torch
import transformers

from aspectgraph.files import read_json, write_json
from aspectgraph.models.encoder import Encoder, supports_bfloat16
from aspectgraph.schema import POLARITY_COUNT
from aspectgraph.text.batching import batch_by_length
from run_records import BENCHMARKS_DIRECTORY, PARAMS, WORK_DIRECTORY
from timing_helpers import measure_seconds

_PYABSA_ENVIRONMENT_DIRECTORY = WORK_DIRECTORY / "pyabsa"
_MAX_BATCH_TOKENS = 2048
_UIE_NANO_SHAPE = {
    "num_hidden_layers": 4,
    "hidden_size": 312,
    "num_attention_heads": 12,
    "intermediate_size": 1248,
}


class AspectPair(NamedTuple):
    text: str
    aspect_name: str  # the Chinese name of an aspect that `text` mentions


def install_pyabsa() -> Path:
    """Install PyABSA in a separate virtual environment, and return that environment's Python."""
    python_path = _PYABSA_ENVIRONMENT_DIRECTORY / "bin/python"
    if not python_path.exists():
        venv_command = [PARAMS["pyabsa_python"], "-m", "venv", _PYABSA_ENVIRONMENT_DIRECTORY]
        subprocess.run(venv_command, check=True)
    requirements_path = BENCHMARKS_DIRECTORY / "pyabsa-requirements.txt"
    pip_command = [str(python_path), "-m", "pip", "install", "--quiet"]
    subprocess.run([*pip_command, "-r", requirements_path], check=True)
    return python_path


def time_pyabsa(encoder: Encoder, pairs: list[AspectPair]) -> dict[str, Any]:
    """Run pyabsa_worker.py on `pairs`, and return its timings.

    PyABSA makes network requests, so it runs in an empty network namespace. This requires Linux.
    """
    python_path = install_pyabsa()
    worker_path = BENCHMARKS_DIRECTORY / "pyabsa_worker.py"
    command = ["unshare", "--map-root-user", "--net", str(python_path), "-E", str(worker_path)]
    with tempfile.TemporaryDirectory() as job_directory:
        encoder_directory = Path(job_directory, "encoder")
        encoder.save(encoder_directory)
        job = {"pairs": pairs, "encoder": str(encoder_directory), "window": encoder.window_size}
        write_json(Path(job_directory, "job.json"), job)
        subprocess.run(command, cwd=job_directory, stdout=sys.stderr, check=True)
        timings = read_json(Path(job_directory, "timings.json"))
    if timings["answers"] != len(pairs):
        raise SystemExit(f"expected {len(pairs)} predictions from PyABSA, got {timings['answers']}")
    return timings


@torch.inference_mode()
def time_per_aspect_bert(encoder: Encoder, pairs: list[AspectPair]) -> dict[str, Any]:
    """Time a sentence-pair classifier with length-sorted batches, in bfloat16 if that is native."""
    precision = "bfloat16" if supports_bfloat16(encoder.device) else "float32"
    dtype, device = getattr(torch, precision), encoder.device
    transformer, tokenizer = encoder.transformer.to(dtype), encoder.pretrained_tokenizer
    classifier = torch.nn.Linear(encoder.width, POLARITY_COUNT, dtype=dtype, device=device)
    transformer(torch.ones((1, 8), dtype=torch.long, device=device))  # warm-up

    start_time = time.perf_counter()
    texts, aspect_names = [pair.text for pair in pairs], [pair.aspect_name for pair in pairs]
    for states in _encode_pairs(transformer, tokenizer, texts, aspect_names):
        classifier(states[:, 0]).argmax(-1).tolist()
    return {"seconds": time.perf_counter() - start_time, "precision": precision}


@torch.inference_mode()
def time_uie_nano(
    tokenizer: Any, texts: list[str], terms_by_text: list[set[str]]
) -> dict[str, float]:
    """Time a stand-in for PaddleNLP's `uie-senta-nano`: random weights of its shape, in PyTorch.

    Like that model, it runs one prompt per review to extract terms, and then two per term for the
    opinion words and the polarity. Its batches are sorted by length, and it decodes no spans.
    """
    config = transformers.BertConfig(vocab_size=len(tokenizer), **_UIE_NANO_SHAPE)
    transformer = transformers.BertModel(config, add_pooling_layer=False).eval()
    pointer = torch.nn.Linear(config.hidden_size, 2)  # start and end logits
    transformer(torch.ones((1, 8), dtype=torch.long))  # warm-up
    term_stage = [("评价维度", text) for text in texts]
    opinion_stage = [
        (f"{term}的{relation}", text)
        for text, terms in zip(texts, terms_by_text, strict=True)
        for term in terms
        for relation in ("观点词", "情感倾向[正向,负向,未提及]")
    ]

    def run_stages() -> None:
        for stage in (term_stage, opinion_stage):
            prompts, stage_texts = map(list, zip(*stage, strict=True))
            for states in _encode_pairs(transformer, tokenizer, prompts, stage_texts):
                pointer(states).sigmoid().numpy()

    return {
        "seconds": measure_seconds(run_stages, 3),
        "passes": len(term_stage) + len(opinion_stage),
    }


def _encode_pairs(
    transformer: Any, tokenizer: Any, first_texts: list[str], second_texts: list[str]
) -> Iterator[torch.Tensor]:
    """Yield the states of length-sorted batches of sentence pairs, truncated to the window."""
    window_size = transformer.config.max_position_embeddings
    token_ids = tokenizer(
        first_texts, second_texts, truncation=True, max_length=window_size
    ).input_ids
    for indices in batch_by_length([len(ids) for ids in token_ids], _MAX_BATCH_TOKENS):
        batch_ids = [token_ids[index] for index in indices]
        inputs = tokenizer.pad({"input_ids": batch_ids}, return_tensors="pt").to(transformer.device)
        yield transformer(**inputs).last_hidden_state
