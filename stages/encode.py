"""Store the encoder, and the output of its frozen layers for every review."""

from aspectgraph.data.storage import read_texts
from aspectgraph.models.adapters import merge_adapters
from aspectgraph.models.encoder import Encoder
from aspectgraph.models.state_cache import store_states
from aspectgraph.schema import is_chinese
from aspectgraph.settings import Settings
from aspectgraph.training.initial_model import inherit_settings
from initial_inputs import read_initial_model
from stage_runner import (
    CORPUS_DIRECTORY,
    ENCODER_DIRECTORY,
    STATES_PATH,
    resolve_in_checkout,
    run_stage,
)


def encode(settings: Settings) -> None:
    texts = read_texts(CORPUS_DIRECTORY)
    initial_model = read_initial_model()
    settings = inherit_settings(settings, initial_model).resolve_encoder(is_chinese(texts))
    name = settings.encoder.name
    encoder = Encoder(
        settings.encoder,
        initial_model.encoder_directory if initial_model else resolve_in_checkout(name),
    )
    merge_adapters(encoder)  # still zero; the train stage adds its own
    encoder.save(ENCODER_DIRECTORY)
    store_states(encoder, list(encoder.tokenizer.tokenize(texts)), STATES_PATH)


if __name__ == "__main__":
    run_stage(encode)
