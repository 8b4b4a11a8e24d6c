"""The training pipeline. The DVC stages, the CLI, the benchmarks and the tests all call it.

The functions of the stages before `train` are in the modules that implement them, so that those
stages do not depend on the training code: `fetch_source`, `load_corpus` and `assign_splits`,
`write_model_words`, `mine_cues` and `build_corpus_graphs`, `store_states`, and `splice_corpus`.
"""

import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from filelock import FileLock

from aspectgraph.analysis.model_lookup import resolve_model_directory
from aspectgraph.data.catalogue import SAMPLE_NAME
from aspectgraph.data.download import read_source
from aspectgraph.data.splits import assign_splits
from aspectgraph.errors import UserError
from aspectgraph.evaluation.metrics import Metrics, select_focus_columns
from aspectgraph.evaluation.scoring import ScoredSplit, score_split
from aspectgraph.evaluation.summary import summarize_scores, warn_about_training_overlap
from aspectgraph.export.model_writer import save_model
from aspectgraph.files import get_work_directory
from aspectgraph.inference.metadata import (
    ModelMetadata,
    validate_output_directory,
)
from aspectgraph.models.adapters import merge_adapters
from aspectgraph.models.encoder import Encoder
from aspectgraph.models.state_cache import StateCache, store_states
from aspectgraph.models.torch_engine import TorchEngine
from aspectgraph.schema import Corpus, is_chinese
from aspectgraph.settings import Settings
from aspectgraph.text.cues import CueMatcher, mine_cues
from aspectgraph.text.graph import build_corpus_graphs
from aspectgraph.text.pos_tagging import (
    read_words,
    write_words,
)
from aspectgraph.text.splicing import splice_corpus
from aspectgraph.training.cache_keys import compute_key, compute_states_key
from aspectgraph.training.dataset import Dataset, build_tag_vocabulary
from aspectgraph.training.distributed import get_distributed_context
from aspectgraph.training.fine_tuning import create_trainer, load_initial_model
from aspectgraph.training.initial_model import (
    InitialModel,
    inherit_cues,
    inherit_settings,
    resolve_tagger_digests,
    write_model_words,
)
from aspectgraph.training.trained_metadata import build_metadata, inherit_metadata
from aspectgraph.training.trainer import EpochRecord


class TrainedModel(NamedTuple):
    model: TorchEngine
    dataset: Dataset
    history: list[EpochRecord]
    best_epoch: EpochRecord


def train_model(
    settings: Settings, output_directory: Path, corpus: Corpus | None = None
) -> Metrics | None:
    """Run the whole pipeline without DVC, and save the model in `output_directory`.

    Args:
        settings: The pipeline's settings.
        output_directory: A new or empty directory, or a model to replace.
        corpus: The labelled reviews. The default is to read `data.source`.

    Returns:
        `summarize_scores` of the test split, or of dev if `evaluate.test` is false. In a
        distributed run, all processes but the main one return None.
    """
    distributed = get_distributed_context()
    validate_output_directory(output_directory)
    if corpus and settings.data.source == SAMPLE_NAME:  # the default, which was not read
        settings = settings.apply_overrides({"data.source": "corpus"})
    initial_model = resolve_initial_model(settings, output_directory)
    known_categories = initial_model.categories if initial_model else ()
    corpus = assign_splits(corpus or read_source(settings.data), settings.data, known_categories)
    work_directory = get_work_directory(output_directory)
    trained = train_on_corpus(corpus, settings, work_directory, output_directory)
    if not distributed.is_main_process:
        return None
    metadata, split = trained.model.metadata, settings.evaluate.final_split
    if initial_model and split == "test":
        warn_about_training_overlap(
            corpus.select_reviews(corpus.get_split_indices(split)), metadata
        )
    scored = evaluate_split(trained.model, trained.dataset, split, settings)
    shutil.rmtree(work_directory, ignore_errors=True)
    return summarize_scores(scored, metadata.task.categories, get_focus_columns(metadata, settings))


def train_on_corpus(
    corpus: Corpus, settings: Settings, work_directory: Path, output_directory: Path | None = None
) -> TrainedModel:
    """Run the stages from `tag` to `train` on a `corpus` that has its splits."""
    # An invalid focus is reported now rather than after the training.
    train_labels = corpus.build_labels()[corpus.get_split_indices("train")]
    select_focus_columns(
        corpus.task.categories, settings.evaluate.focus, corpus.count_classes(train_labels)
    )
    initial_model = resolve_initial_model(settings, output_directory)
    settings = resolve_settings(settings, corpus, initial_model)
    encoder = load_encoder(settings, initial_model)
    dataset = prepare_dataset(corpus, encoder, settings, work_directory, initial_model)
    return train_on_dataset(
        dataset, encoder, settings, work_directory, output_directory, initial_model
    )


def resolve_initial_model(
    settings: Settings, output_directory: Path | None = None
) -> InitialModel | None:
    """Load `train.initial_model`, if it is set. It must not be the `output_directory`."""
    if not settings.train.initial_model:
        return None
    directory = resolve_model_directory(settings.train.initial_model)
    if output_directory and output_directory.resolve() == directory.resolve():
        raise UserError(f"{output_directory} is the initial model; choose a new output directory")
    return load_initial_model(directory)


def load_encoder(settings: Settings, initial_model: InitialModel | None) -> Encoder:
    """Load the encoder of `initial_model`, or else `encoder.name`."""
    return Encoder(settings.encoder, initial_model.encoder_directory if initial_model else None)


def resolve_settings(
    settings: Settings, corpus: Corpus, initial_model: InitialModel | None = None
) -> Settings:
    """Inherit from `initial_model`, resolve `encoder.name=auto`, and make tagger paths absolute."""
    absolute_paths = {
        f"pos.{role}": str(Path(name).resolve())
        for role, name in settings.pos
        if Path(name).is_dir()
    }
    settings = inherit_settings(settings.apply_overrides(absolute_paths), initial_model)
    return settings.resolve_encoder(is_chinese(corpus.texts))


def prepare_dataset(
    corpus: Corpus,
    encoder: Encoder,
    settings: Settings,
    cache_directory: Path,
    initial_model: InitialModel | None = None,
) -> Dataset:
    """Run the `tag`, `graph`, `encode` and `splice` stages, with caches for words and states."""
    words_path = _tag_with_cache(corpus, settings, cache_directory, initial_model)
    mined_cues = mine_cues(corpus, read_words(words_path), settings.cues)
    cues = inherit_cues(mined_cues, corpus.task.categories, initial_model)
    tag_vocabulary = build_tag_vocabulary(corpus, read_words(words_path), initial_model)

    def build_dataset(source: Corpus) -> Dataset:
        path = _tag_with_cache(source, settings, cache_directory, initial_model)
        dataset = Dataset.build(
            source,
            encoder,
            tagged_reviews=read_words(path),
            graphs=build_corpus_graphs(source, read_words(path), cues),
            tag_vocabulary=tag_vocabulary,
            cues=cues,
            tagger_digests=resolve_tagger_digests(settings.pos, initial_model),
            states_path=None,
        )
        if settings.model.uses_static_embeddings or not encoder.frozen_layer_count:
            return dataset
        reviews = [example.tokens for example in dataset.examples]
        states_path = cache_directory / f"states-{compute_states_key(reviews, encoder)}.npy"
        _create_once(states_path, lambda: store_states(encoder, reviews, states_path))
        return replace(dataset, states=StateCache(encoder, reviews, states_path))

    dataset = build_dataset(corpus)
    spliced_corpus = splice_corpus(corpus, cues, settings.splice)
    return dataset.concatenate(build_dataset(spliced_corpus)) if spliced_corpus.reviews else dataset


def train_on_dataset(
    dataset: Dataset,
    encoder: Encoder,
    settings: Settings,
    checkpoint_directory: Path,
    output_directory: Path | None = None,
    initial_model: InitialModel | None = None,
) -> TrainedModel:
    """The `train` stage: fit a new network and, if `output_directory` is given, save it."""
    distributed = get_distributed_context()
    trainer = create_trainer(encoder, dataset, settings, initial_model)
    with trainer.fit_model(checkpoint_directory) as result:
        distributed.end_training()
        merge_adapters(encoder)
        metadata = build_metadata(result, dataset, settings)
        if initial_model:
            metadata = inherit_metadata(metadata, initial_model)
        model = TorchEngine(metadata=metadata, network=result.network)
        if output_directory and distributed.is_main_process:
            save_model(model, output_directory, dataset.get_parity_examples())
    return TrainedModel(
        model=model, dataset=dataset, history=result.history, best_epoch=result.best_epoch
    )


def evaluate_split(
    model: TorchEngine, dataset: Dataset, split: str, settings: Settings
) -> ScoredSplit:
    """The `evaluate` stage: score `model` on one `split` of its own `dataset`."""
    review_indices = dataset.corpus.get_split_indices(split)
    return score_split(
        gold=dataset.get_gold(review_indices),
        logits=dataset.predict_logits(model.network, review_indices),
        calibration=model.metadata.calibration,
        focus_columns=get_focus_columns(model.metadata, settings),
    )


def get_focus_columns(metadata: ModelMetadata, settings: Settings) -> list[int] | None:
    class_counts = np.array(metadata.calibration.class_counts)
    return select_focus_columns(metadata.task.categories, settings.evaluate.focus, class_counts)


def _tag_with_cache(
    corpus: Corpus, settings: Settings, cache_directory: Path, initial_model: InitialModel | None
) -> Path:
    """Return the path of the tagged words. They are empty if the model uses no tags or cues."""
    uses_words = settings.model.pos or (corpus.task.has_categories and settings.cues.per_aspect > 0)
    digests = resolve_tagger_digests(settings.pos, initial_model)
    initial_cues = initial_model and initial_model.cues
    key = compute_key(corpus.texts, uses_words, settings.pos, digests, initial_cues)
    path = cache_directory / f"words-{key}.parquet"
    if uses_words:
        _create_once(
            path, lambda: write_model_words(corpus.texts, settings.pos, initial_model, path)
        )
    else:
        _create_once(path, lambda: write_words(path, CueMatcher([]).tag(corpus.texts)))
    return path


def _create_once(path: Path, create_file: Callable[[], None]) -> None:
    """Call `create_file` unless `path` exists. The lock serves runs that share the cache."""
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            create_file()
