"""Compare the engines of both ready models with float32, on shop reviews."""

from aspectgraph import Analyzer
from aspectgraph.export.parity import compare_engines
from aspectgraph.files import write_json
from aspectgraph.inference import READY_MODEL_NAMES
from aspectgraph.inference.requests import PredictionRequest
from run_records import RESULTS_DIRECTORY, get_current_commit, load_shop_texts

REVIEW_COUNT = 200


def measure_model(model_name: str, texts: list[str]) -> dict[str, float]:
    reference = Analyzer.load(model_name, "float32")
    report = compare_engines(
        reference=reference.engine,
        candidate=Analyzer.load(model_name, "onnx").engine,
        examples=reference.preprocess_requests([PredictionRequest(text=text) for text in texts]),
        calibration=reference.metadata.calibration,
    )
    return report.to_record()


def main() -> None:
    texts = load_shop_texts(REVIEW_COUNT)
    results = {name: measure_model(name, texts) for name in READY_MODEL_NAMES}
    write_json(
        RESULTS_DIRECTORY / "engine_parity.json", {"commit": get_current_commit(), **results}
    )


if __name__ == "__main__":
    main()
