import csv
import io
import string

import torch
from hypothesis import settings
from hypothesis import strategies as st
from transformers import BertConfig, BertModel, BertTokenizer

from aspectgraph.text.normalization import normalize_text
from aspectgraph.training.trainer import Trainer, initialize_network

BASELINES = ["atae-lstm", "ian", "aen", "bert-lstm", "tfidf"]
TINY_WINDOW_SIZE = 48  # so that ordinary reviews need several windows
TINY_STUDENT_OVERRIDES = {"student.layers": 1, "student.width": 32, "student.window": 32}
TINY_STUDENT_OPTIONS = " ".join(
    f"-S {key}={value}" for key, value in TINY_STUDENT_OVERRIDES.items()
)
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)

TEXT_FRAGMENTS = [
    *"果子很甜快递太慢，。！？； \n\t",
    *("\r\n", "……", "😀", "👨‍👩‍👧", "(╯°□°)╯", "Wifi", "ＡＢ１", "\u200b", "\x00", "\ufeff"),
    *("質量", "[SEP]", "한글", "é", "İ", "™", "NA", '"', ",", "𠮷", "\x1c", "\u3000", "3.5"),
]
unusual_texts = st.lists(
    st.sampled_from(TEXT_FRAGMENTS) | st.characters(codec="utf-8"), max_size=120
).map("".join)


def save_tiny_encoder(directory, texts):
    """Save a random two-layer BERT that, like Chinese BERT, has no uppercase tokens."""
    letters = string.ascii_lowercase + string.digits
    continuations = [f"##{letter}" for letter in letters]
    text_tokens = sorted({*normalize_text("".join(texts)), *letters, *continuations} - {" "})
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *text_tokens]
    vocabulary = {token: index for index, token in enumerate(tokens)}
    BertTokenizer(vocabulary, do_lower_case=False).save_pretrained(directory)
    torch.manual_seed(0)
    config = BertConfig(
        vocab_size=len(tokens),
        hidden_size=32,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=32,
        max_position_embeddings=TINY_WINDOW_SIZE,
    )
    BertModel(config).save_pretrained(directory)
    return directory


def build_trainer(dataset, encoder, settings, train_indices=None):
    return Trainer(initialize_network(encoder, settings, dataset), dataset, settings, train_indices)


def format_csv(rows, **csv_options):
    stream = io.StringIO(newline="")
    csv.writer(stream, **csv_options).writerows(rows)
    return stream.getvalue()


def find_updated_parameters(corpus, build_dataset, settings):
    """Train for one epoch, and return the network and the names of the parameters that changed."""
    # Weight decay would also change a parameter whose gradient is zero.
    settings = settings.apply_overrides({"train.weight_decay": 0})
    trainer = build_trainer(*build_dataset(corpus, settings), settings)
    parameters = dict(trainer.network.named_parameters())
    initial_weights = {name: parameter.clone() for name, parameter in parameters.items()}
    next(trainer.run_epochs())
    return trainer.network, {
        name for name, parameter in parameters.items() if not parameter.equal(initial_weights[name])
    }
