"""Run a model's ONNX graphs on the CPU."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

from aspectgraph.files import read_json
from aspectgraph.inference.batch_hook import run_batch_hook
from aspectgraph.inference.engine import ModelOutput, split_batch_outputs
from aspectgraph.inference.features import Example, collate_examples
from aspectgraph.text.batching import encode_reviews, map_batches, pad_arrays
from aspectgraph.text.windows import TokenizedReview, WindowTokenizer

ENCODER_GRAPH_FILE = "encoder.onnx"
HEAD_GRAPH_FILE = "head.onnx"
OPINION_GRAPH_FILE = "opinions.onnx"  # only if the task extracts opinions
ONNX_CONFIG_FILE = "onnx.json"
TOKENIZER_FILE = "tokenizer.json"
_MAX_ENCODER_BATCH_VALUES = 512 * 768  # tokens × width; a larger batch exceeds the CPU cache
_MAX_HEAD_BATCH_TOKENS = 2048
_MAX_NARROW_WIDTH = 256


class OnnxEngine:
    """Narrow graphs run one batch per core, because their operators are too small to split."""

    def __init__(self, onnx_directory: Path) -> None:
        self._thread_count = _get_thread_count()
        self._head = create_session(onnx_directory / HEAD_GRAPH_FILE, thread_count=1)
        if (opinion_path := onnx_directory / OPINION_GRAPH_FILE).exists():
            self._opinion_classifier = create_session(opinion_path, thread_count=1)
        self._head_output_names = [output.name for output in self._head.get_outputs()]
        encoder_width = self._head.get_inputs()[0].shape[-1]
        is_narrow = encoder_width <= _MAX_NARROW_WIDTH
        self._encoder = create_session(
            onnx_directory / ENCODER_GRAPH_FILE, 1 if is_narrow else None
        )
        self._concurrent_encoder_batches = self._thread_count if is_narrow else 1
        self._max_encoder_tokens = _MAX_ENCODER_BATCH_VALUES // encoder_width
        self.tokenizer = WindowTokenizer(
            Tokenizer.from_file(str(onnx_directory / TOKENIZER_FILE)),
            window_size=read_json(onnx_directory / ONNX_CONFIG_FILE)["window"],
        )

    def predict_batch(self, examples: Sequence[Example]) -> list[ModelOutput]:
        states = self.compute_states([example.tokens for example in examples])

        def run_heads(indices: list[int]) -> list[ModelOutput]:
            batch = [examples[index] for index in indices]
            inputs = collate_examples(batch)
            inputs["states"] = pad_arrays([states[index] for index in indices], np.float32)
            arrays = _run_session(self._head, inputs)
            head_outputs = dict(zip(self._head_output_names, arrays, strict=True))
            return list(split_batch_outputs(batch, head_outputs, self._classify_opinions))

        token_counts = list(map(len, states))
        return map_batches(run_heads, token_counts, _MAX_HEAD_BATCH_TOKENS, self._thread_count)

    def compute_states(self, reviews: Sequence[TokenizedReview]) -> list[np.ndarray]:
        """Return the encoder's (tokens, width) output for each review."""
        return encode_reviews(
            reviews,
            self._max_encoder_tokens,
            self._encode_batch,
            np.concatenate,
            self._concurrent_encoder_batches,
        )

    def _encode_batch(self, ids: np.ndarray, mask: np.ndarray) -> np.ndarray:
        return _run_session(self._encoder, {"ids": ids, "mask": mask})[0]

    def _classify_opinions(self, inputs: dict[str, np.ndarray]) -> np.ndarray:
        return _run_session(self._opinion_classifier, inputs)[0]


def create_session(
    graph: Path | bytes, thread_count: int | None = None
) -> onnxruntime.InferenceSession:
    """Load `graph` with `thread_count` threads per operator, by default one per core."""
    onnxruntime.disable_telemetry_events()  # in case it was imported before this package
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count or _get_thread_count()
    options.enable_mem_pattern = False  # it would keep an allocation plan for every batch shape
    # Idle threads must not spin, because the other sessions need the cores.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])


def _run_session(
    session: onnxruntime.InferenceSession, inputs: dict[str, np.ndarray]
) -> list[np.ndarray]:
    """Run `session` on the `inputs` that it declares; the export drops unused ones."""
    run_batch_hook()
    return session.run(None, {node.name: inputs[node.name] for node in session.get_inputs()})


def _get_thread_count() -> int:
    """Apply OMP_NUM_THREADS or the CPU affinity, both of which ONNX Runtime ignores."""
    if (requested_count := os.environ.get("OMP_NUM_THREADS", "")).isdigit():
        return max(1, int(requested_count))
    return os.process_cpu_count() or 1
