"""Distill a trained model into a compact one, using unlabelled reviews."""

import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from aspectgraph.analysis.analyzer import Analyzer
from aspectgraph.data.splits import hash_text, select_stable_sample
from aspectgraph.errors import UserError
from aspectgraph.export.model_writer import save_model
from aspectgraph.files import get_work_directory, hash_directory
from aspectgraph.inference.engine import Logits
from aspectgraph.inference.metadata import ModelMetadata, validate_output_directory
from aspectgraph.inference.preprocessing import Preprocessor
from aspectgraph.inference.requests import (
    PredictionRequest,
    build_synthetic_request,
    chunk_requests,
)
from aspectgraph.models.encoder import Encoder
from aspectgraph.models.state_cache import StateCache
from aspectgraph.models.torch_engine import TorchEngine
from aspectgraph.schema import ABSENT, Corpus, Review
from aspectgraph.task import Task
from aspectgraph.text.batching import build_length_mask
from aspectgraph.text.splicing import splice_texts
from aspectgraph.training.cache_keys import compute_key
from aspectgraph.training.dataset import Dataset
from aspectgraph.training.student import (
    STUDENT_OVERRIDES,
    StudentTrainer,
    copy_teacher_head,
    write_student_encoder,
)
from aspectgraph.training.teacher_outputs import TeacherOutputStore, write_teacher_outputs
from aspectgraph.training.trainer import initialize_network

MIN_REVIEW_COUNT = 50
_MAX_DEV_REVIEWS = 300


def distill_model(
    teacher_directory: Path,
    texts: Iterable[str],
    output_directory: Path,
    overrides: Mapping[str, Any],
    engine_name: str = "auto",
    cache_directory: Path | None = None,
    gold_reviews: Iterable[Review] = (),
) -> dict[str, Any]:
    """Train and save a student, and return its scores against the teacher's labels.

    Args:
        teacher_directory: An RBG model with its PyTorch weights.
        texts: Unlabelled reviews.
        output_directory: The directory for the student.
        overrides: Changes to the student's settings, by dotted key.
        engine_name: The engine that runs the teacher.
        cache_directory: Where to keep the teacher's outputs. By default they are deleted.
        gold_reviews: Labelled reviews among `texts`, whose opinions are also extraction targets.
    """
    validate_output_directory(output_directory)
    if output_directory.exists() and output_directory.samefile(teacher_directory):
        raise UserError(f"{output_directory} is the teacher; choose a new output directory")
    teacher = TorchEngine.load(teacher_directory)
    if not teacher.network.head_class.supports_distillation:
        model_name = teacher.metadata.settings.model.name
        raise UserError(f"only rbg can be distilled, not the baseline {model_name}")
    settings = teacher.metadata.settings.apply_overrides(STUDENT_OVERRIDES | dict(overrides))
    text_by_hash = {hash_text(text): text for text in texts if any(map(str.isalnum, text))}
    requests = _build_requests(
        teacher.metadata.task, list(text_by_hash.values()), settings.splice.ratio
    )
    work_directory = cache_directory or get_work_directory(output_directory)
    output_paths = _run_teacher(teacher_directory, engine_name, requests, work_directory)
    teacher_outputs = TeacherOutputStore(list(output_paths))

    texts = [request.text for request in requests]
    with tempfile.TemporaryDirectory() as encoder_directory:
        write_student_encoder(
            teacher.network.encoder, texts, settings.student, Path(encoder_directory)
        )
        encoder = Encoder(settings.encoder, encoder_directory, tune_embeddings=True)
    text_hashes = np.array(list(text_by_hash), np.uint64)
    metadata = replace(
        teacher.metadata,
        settings=settings,
        tag_vocabulary=[],
        tagger_digests={},
        training_text_hashes=np.union1d(teacher.metadata.training_text_hashes, text_hashes),
    )
    dataset = _build_dataset(metadata, encoder, requests, teacher_outputs)
    gold_indices = _insert_gold_annotations(dataset.corpus, gold_reviews)
    network = initialize_network(encoder, settings, dataset)
    copy_teacher_head(teacher.network, network)
    trainer = StudentTrainer(
        network, dataset, settings, teacher_outputs, metadata.calibration, gold_indices
    )
    with trainer.fit_model(work_directory) as result:
        student = TorchEngine(metadata=metadata, network=result.network)
        save_model(student, output_directory, dataset.get_parity_examples())
    if not cache_directory:
        shutil.rmtree(work_directory, ignore_errors=True)
    scores = {
        key: result.best_epoch[f"dev_{key}"] for key in ("macro_f1", "official_f1", "tuple_f1")
    }
    return {"reviews": len(text_by_hash), "against_teacher": scores}


def _build_requests(task: Task, texts: list[str], splice_ratio: float) -> list[PredictionRequest]:
    """Return requests for the distinct `texts`, and for texts spliced from their clauses."""
    if len(texts) < MIN_REVIEW_COUNT:
        raise UserError(
            f"distillation requires at least {MIN_REVIEW_COUNT} unique reviews, and thousands for "
            f"an accurate student; got {len(texts)}"
        )
    all_texts = dict.fromkeys([*texts, *splice_texts(texts, round(splice_ratio * len(texts)))])
    requests = (
        build_synthetic_request(text, task) for text in all_texts if any(map(str.isalnum, text))
    )
    return [request for request in requests if not request.exceeds_limits]


def _run_teacher(
    teacher_directory: Path,
    engine_name: str,
    requests: list[PredictionRequest],
    work_directory: Path,
) -> Iterator[Path]:
    """Yield a file of teacher outputs for each chunk, reusing the files of an earlier run."""
    teacher = Analyzer.load(teacher_directory, engine_name)
    teacher_digest = hash_directory(teacher_directory)
    for chunk in chunk_requests(tqdm(requests, "teacher", unit="review")):
        chunk_key = compute_key(teacher_digest, engine_name, chunk)
        path = work_directory / f"teacher-{chunk_key}.safetensors"
        if not path.exists():
            examples = teacher.preprocess_requests(chunk)
            write_teacher_outputs(path, examples, teacher.engine.predict_batch(examples))
        yield path


def _insert_gold_annotations(corpus: Corpus, gold_reviews: Iterable[Review]) -> set[int]:
    """Replace the teacher's opinions in labelled training reviews, and return their indices."""
    annotations_by_text = {review.text: review.annotations for review in gold_reviews}
    gold_indices = set()
    for index, review in enumerate(corpus.reviews):
        if review.split == "train" and review.text in annotations_by_text:
            corpus.reviews[index] = review._replace(annotations=annotations_by_text[review.text])
            gold_indices.add(index)
    return gold_indices


def _build_dataset(
    metadata: ModelMetadata,
    encoder: Encoder,
    requests: list[PredictionRequest],
    teacher_outputs: TeacherOutputStore,
) -> Dataset:
    """Build the student's dataset, with the teacher's predictions as labels."""
    predictions = metadata.calibration.decode_labels(Logits.stack(teacher_outputs.logits))
    opinions_by_review = predictions.opinions or [()] * len(requests)
    categories = metadata.task.categories
    reviews = [
        Review(
            id="",
            text=request.text,
            split="train",
            annotations=tuple(opinion.to_annotation(categories) for opinion in opinions),
        )
        for request, opinions in zip(requests, opinions_by_review, strict=True)
    ]
    dev_size = min(len(reviews) // 10, _MAX_DEV_REVIEWS)
    for index in select_stable_sample(reviews, list(range(len(reviews))), dev_size):
        reviews[index] = reviews[index]._replace(split="dev")

    preprocessor = Preprocessor(metadata, encoder.tokenizer)
    examples = [
        example
        for chunk in chunk_requests(requests)
        for example in preprocessor.build_examples(chunk)
    ]
    node_mask = build_length_mask([example.node_count for example in examples])
    return Dataset(
        corpus=Corpus(task=metadata.task, reviews=reviews),
        labels=np.where(node_mask, predictions.labels, ABSENT),
        examples=examples,
        states=StateCache(encoder, [example.tokens for example in examples]),
        tag_vocabulary=metadata.tag_vocabulary,
        cues=metadata.cues,
        tagger_digests=metadata.tagger_digests,
    )
