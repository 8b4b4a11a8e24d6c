"""Build the metadata of a newly trained model."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from aspectgraph.data.catalogue import CATALOGUE_NAMES
from aspectgraph.data.splits import hash_text
from aspectgraph.inference.metadata import ModelMetadata
from aspectgraph.schema import SPLICED_SPLIT
from aspectgraph.settings import Settings
from aspectgraph.text.screening import find_main_scripts
from aspectgraph.text.windows import TrainingLengths, measure_training_lengths
from aspectgraph.training.dataset import Dataset
from aspectgraph.training.initial_model import InitialModel
from aspectgraph.training.trainer import TrainingResult


def build_metadata(result: TrainingResult, dataset: Dataset, settings: Settings) -> ModelMetadata:
    task = result.network.task
    source_name = Path(settings.data.source).name
    if source_name in CATALOGUE_NAMES and settings.data.source not in CATALOGUE_NAMES:
        source_name = f"./{source_name}"  # a user's path that ends in a catalogue name
    text_hashes = {
        hash_text(review.text)
        for review in dataset.corpus.reviews
        if review.split in ("train", "dev")
    }
    training_lengths = None
    if task.extracts_opinions:
        training_lengths = measure_training_lengths(
            example.tokens
            for example, review in zip(dataset.examples, dataset.corpus.reviews, strict=True)
            if review.split != SPLICED_SPLIT
        )
    return ModelMetadata(
        settings=settings,
        task=task,
        calibration=result.calibration,
        training_lengths=training_lengths,
        tag_vocabulary=dataset.tag_vocabulary,
        cues=dataset.cues,
        tagger_digests=dataset.tagger_digests,
        scripts=find_main_scripts(dataset.corpus.texts),
        trims_text=True,
        trained_on=source_name,
        training_text_hashes=np.array(sorted(text_hashes), np.uint64),
    )


def inherit_metadata(metadata: ModelMetadata, initial_model: InitialModel) -> ModelMetadata:
    """Extend `metadata` with the texts and lengths that `initial_model` was trained on."""
    initial_metadata = ModelMetadata.load(initial_model.directory)
    lengths, initial_lengths = metadata.training_lengths, initial_metadata.training_lengths
    if lengths and initial_lengths:
        lengths = TrainingLengths._make(map(max, lengths, initial_lengths, strict=True))
    # As in `trained_on`, the parent directories are not stored.
    initial_name = Path(metadata.settings.train.initial_model or "").name or None
    return replace(
        metadata,
        settings=metadata.settings.apply_overrides({"train.initial_model": initial_name}),
        training_lengths=lengths,
        training_text_hashes=np.union1d(
            metadata.training_text_hashes, initial_metadata.training_text_hashes
        ),
    )
