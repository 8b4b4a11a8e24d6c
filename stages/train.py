"""Train the model, and save its best epoch as data/model."""

from aspectgraph.files import write_json
from aspectgraph.models.encoder import Encoder
from aspectgraph.settings import Settings
from aspectgraph.training.distributed import get_distributed_context
from aspectgraph.training.initial_model import inherit_settings
from aspectgraph.training.pipeline import resolve_settings, train_on_dataset
from initial_inputs import read_initial_model
from stage_inputs import append_spliced_reviews, read_dataset
from stage_runner import (
    CHECKPOINT_DIRECTORY,
    ENCODER_DIRECTORY,
    METRICS_DIRECTORY,
    MODEL_DIRECTORY,
    resolve_tagger_paths,
    run_stage,
)


def train(settings: Settings) -> None:
    distributed = get_distributed_context()
    initial_model = read_initial_model()
    settings = inherit_settings(resolve_tagger_paths(settings), initial_model)
    encoder = Encoder(settings.encoder, ENCODER_DIRECTORY)
    dataset = append_spliced_reviews(read_dataset(encoder), encoder)
    settings = resolve_settings(settings, dataset.corpus)
    trained = train_on_dataset(
        dataset, encoder, settings, CHECKPOINT_DIRECTORY, MODEL_DIRECTORY, initial_model
    )
    if distributed.is_main_process:
        write_json(METRICS_DIRECTORY / "plots/learning_curve.json", trained.history)


if __name__ == "__main__":
    run_stage(train)
