"""Distill `general`. An interrupted run reuses the teacher's outputs and its last epoch."""

from aspectgraph.files import read_json
from aspectgraph.training.distillation import distill_model
from prepare_data import collect_training_reviews, load_general_corpus
from ready_paths import (
    CHECKPOINT_DIRECTORY,
    PARAMS,
    STUDENT_DIRECTORY,
    STUDENT_TEXTS_PATH,
    TEACHER_DIRECTORY,
    configure_logging,
)


def main() -> None:
    configure_logging()
    distill_model(
        teacher_directory=TEACHER_DIRECTORY,
        texts=read_json(STUDENT_TEXTS_PATH),
        output_directory=STUDENT_DIRECTORY,
        overrides=PARAMS["general"],
        cache_directory=CHECKPOINT_DIRECTORY,
        gold_reviews=collect_training_reviews(load_general_corpus()),
    )


if __name__ == "__main__":
    main()
