"""Calibrate both models on dev, and write them into the package."""

from dataclasses import replace

import numpy as np
import torch

from aspectgraph import Analyzer
from aspectgraph.evaluation.scoring import GoldLabels
from aspectgraph.export.model_writer import save_model
from aspectgraph.export.packaging import pack_model
from aspectgraph.inference.metadata import ModelMetadata
from aspectgraph.inference.requests import PredictionRequest
from aspectgraph.models.torch_engine import TorchEngine
from aspectgraph.schema import Corpus
from aspectgraph.training.calibration_fitting import fit_calibration
from prepare_data import load_general_corpus
from ready_paths import PACKAGE_DIRECTORY, STUDENT_DIRECTORY, TEACHER_DIRECTORY, configure_logging


def calibrate_model(model: TorchEngine, dev_corpus: Corpus) -> ModelMetadata:
    """Fit the calibration through the prediction path. A student starts with its teacher's."""
    requests = [PredictionRequest(text=text) for text in dev_corpus.texts]
    logits = Analyzer(model.metadata, model).predict_logits(requests)
    gold = GoldLabels.from_corpus(dev_corpus)
    class_counts = np.array(model.metadata.calibration.class_counts)
    return replace(model.metadata, calibration=fit_calibration(logits, gold, class_counts))


def package_teacher(dev_corpus: Corpus) -> None:
    teacher = TorchEngine.load(TEACHER_DIRECTORY, "float32")
    teacher = replace(teacher, metadata=calibrate_model(teacher, dev_corpus))
    pack_model(teacher, PACKAGE_DIRECTORY / "general-large")


@torch.no_grad()
def package_student(dev_corpus: Corpus) -> None:
    student = TorchEngine.load(STUDENT_DIRECTORY, "float32")
    for parameter in student.network.parameters():
        parameter.copy_(parameter.half())  # halves the compressed size
    student = replace(student, metadata=calibrate_model(student, dev_corpus))
    requests = [PredictionRequest(text=text) for text in dev_corpus.texts]
    examples = Analyzer(student.metadata, student).preprocess_requests(requests)
    save_model(student, PACKAGE_DIRECTORY / "general", examples)


def main() -> None:
    configure_logging()
    corpus = load_general_corpus()
    dev_corpus = corpus.select_reviews(corpus.get_split_indices("dev"))
    package_teacher(dev_corpus)
    package_student(dev_corpus)


if __name__ == "__main__":
    main()
