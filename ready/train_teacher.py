"""Train `general-large`. An interrupted run resumes from its last epoch."""

from aspectgraph.settings import Settings
from aspectgraph.training.pipeline import train_on_corpus
from prepare_data import load_general_corpus
from ready_paths import CHECKPOINT_DIRECTORY, PARAMS, TEACHER_DIRECTORY, configure_logging


def main() -> None:
    configure_logging()
    settings = Settings().apply_overrides(PARAMS["general-large"])
    train_on_corpus(load_general_corpus(), settings, CHECKPOINT_DIRECTORY, TEACHER_DIRECTORY)


if __name__ == "__main__":
    main()
