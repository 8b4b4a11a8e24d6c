"""Train the compact HanLP tokenizer and tagger that ship with aspectgraph.

The teacher, the lower layers of a pretrained encoder, is fine-tuned on the treebank and then labels
reviews. A small student trains on both, and is saved as two standard HanLP components.
"""

import argparse
import json
import random
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import torch
from tokenizers import Regex, Tokenizer, models, pre_tokenizers, processors
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence
from tqdm import tqdm
from transformers import (
    AutoModel,
    AutoTokenizer,
    PreTrainedModel,
    PreTrainedTokenizerFast,
    RoFormerConfig,
    RoFormerModel,
    get_linear_schedule_with_warmup,
)

from aspectgraph.text.normalization import normalize_text, split_phrases
from treebank import Sentence, read_treebank

TEACHER_NAME = "google-bert/bert-base-chinese"
TEACHER_LAYER_COUNT = 4  # the lower layers suffice for segmentation and tagging
STUDENT_WIDTH = 128
MAX_REVIEW_CHARACTERS = 1_600_000  # in total, labelled by the teacher
PREDICTION_BATCH_CHARACTERS = 2000
BMES_LABELS = ["B", "M", "E", "S"]  # a word's beginning, middle or end, or a single-character word
PAD, UNK, CLS, SEP = SPECIAL_TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]"]
TOKENIZER_CLASSPATH = "hanlp.components.tokenizers.transformer.TransformerTaggingTokenizer"
TAGGER_CLASSPATH = "hanlp.components.taggers.transformers.transformer_tagger.TransformerTagger"

type Vocabulary = dict[str, int]


class Example(NamedTuple):
    text: str
    targets: Tensor  # (characters, BMES labels + tags): two concatenated distributions


class CharacterTagger(nn.Module):
    """Predicts each character's BMES label, and the part-of-speech tag of its word."""

    def __init__(self, encoder: PreTrainedModel, vocabulary: Vocabulary, tag_count: int) -> None:
        super().__init__()
        self.encoder = encoder
        self.vocabulary = vocabulary
        self.bmes_classifier = nn.Linear(encoder.config.hidden_size, len(BMES_LABELS))
        self.tag_classifier = nn.Linear(encoder.config.hidden_size, tag_count)

    def forward(self, texts: list[str], token_dropout: float = 0.0) -> Tensor:
        """Return (batch, characters, BMES labels + tags) log-probabilities.

        Each token of `texts` is replaced by UNK with probability `token_dropout`.
        """
        unknown_id = self.vocabulary[UNK]
        id_sequences = [
            torch.tensor([self.vocabulary.get(token, unknown_id) for token in (CLS, *text, SEP)])
            for text in texts
        ]
        ids = pad_sequence(id_sequences, batch_first=True)
        mask = ids != 0
        ids = ids.masked_fill(torch.rand(ids.shape) < token_dropout, unknown_id)
        states = self.encoder(ids, attention_mask=mask)[0][:, 1:-1]  # (batch, characters, width)
        bmes_logits = self.bmes_classifier(states)
        tag_logits = self.tag_classifier(states)
        return torch.cat([bmes_logits.log_softmax(-1), tag_logits.log_softmax(-1)], -1)


def build_gold_example(sentence: Sentence, tag_vocabulary: list[str]) -> Example:
    bmes_ids, tag_ids = [], []
    for word, tag in zip(sentence.words, sentence.tags, strict=True):
        labels = "S" if len(word) == 1 else "B" + "M" * (len(word) - 2) + "E"
        bmes_ids += [BMES_LABELS.index(label) for label in labels]
        tag_ids += [tag_vocabulary.index(tag)] * len(word)
    bmes_targets = F.one_hot(torch.tensor(bmes_ids), len(BMES_LABELS))
    tag_targets = F.one_hot(torch.tensor(tag_ids), len(tag_vocabulary))
    targets = torch.cat([bmes_targets, tag_targets], -1)
    return Example(text=normalize_text(sentence.text), targets=targets.half())


def sample_batches(texts: list[str], batch_characters: int) -> Iterator[list[int]]:
    """Yield batches of indices into `texts`, in order of length with random tie-breaking.

    A batch ends once its padded size reaches `batch_characters`.
    """
    batch: list[int] = []
    for index in sorted(range(len(texts)), key=lambda index: (len(texts[index]), random.random())):
        batch.append(index)
        if len(batch) * len(texts[index]) >= batch_characters:
            yield batch
            batch = []
    if batch:
        yield batch


@torch.no_grad()
def predict_soft_labels(model: CharacterTagger, texts: list[str]) -> list[Example]:
    """Return an example per text, with the probabilities of `model` as its targets."""
    model.eval()
    example_by_index = {}
    batches = list(sample_batches(texts, PREDICTION_BATCH_CHARACTERS))
    for batch in tqdm(batches, desc="label", leave=False, mininterval=10):
        batch_outputs = model([texts[index] for index in batch])
        for index, log_probabilities in zip(batch, batch_outputs, strict=True):
            probabilities = log_probabilities[: len(texts[index])].exp()
            example_by_index[index] = Example(text=texts[index], targets=probabilities.half())
    return [example_by_index[index] for index in range(len(texts))]


def compute_accuracies(model: CharacterTagger, gold_examples: list[Example]) -> list[float]:
    """Return the per-character accuracies of the BMES labels and of the tags."""
    predicted_examples = predict_soft_labels(model, [example.text for example in gold_examples])
    predicted = torch.cat([example.targets for example in predicted_examples])
    gold = torch.cat([example.targets for example in gold_examples])
    bmes_columns, tag_columns = slice(len(BMES_LABELS)), slice(len(BMES_LABELS), None)
    return [
        (predicted[:, columns].argmax(1) == gold[:, columns].argmax(1)).float().mean().item()
        for columns in (bmes_columns, tag_columns)
    ]


def train_model(
    model: CharacterTagger,
    train_examples: list[Example],
    dev_examples: list[Example],
    *,
    epoch_count: int,
    learning_rate: float,
    batch_characters: int,
    token_dropout: float,
) -> None:
    texts = [example.text for example in train_examples]
    step_count = epoch_count * len(list(sample_batches(texts, batch_characters)))
    optimizer = torch.optim.AdamW(model.parameters(), learning_rate, weight_decay=0.05, fused=True)
    scheduler = get_linear_schedule_with_warmup(
        optimizer, num_warmup_steps=step_count // 20, num_training_steps=step_count
    )
    for epoch in range(1, epoch_count + 1):
        model.train()
        batches = list(sample_batches(texts, batch_characters))
        random.shuffle(batches)
        for batch in tqdm(batches, desc=f"epoch {epoch}", leave=False, mininterval=10):
            target_sequences = [train_examples[index].targets for index in batch]
            targets = pad_sequence(target_sequences, batch_first=True).float()
            log_probabilities = model([texts[index] for index in batch], token_dropout)
            loss = -(targets * log_probabilities).sum() / targets.sum()
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), max_norm=1.0)
            optimizer.step()
            scheduler.step()
            optimizer.zero_grad()
        accuracies = compute_accuracies(model, dev_examples)
        print(f"epoch {epoch}: dev accuracy of BMES labels and tags", accuracies)


def read_review_phrases(csv_paths: list[Path]) -> list[str]:
    """Return distinct phrases from `csv_paths`, in file order, up to MAX_REVIEW_CHARACTERS."""
    phrases = []
    for path in csv_paths:
        shuffled_reviews = pd.read_csv(path)["review"].dropna().sample(frac=1, random_state=0)
        for review in shuffled_reviews:
            phrases += [phrase for _, phrase in split_phrases(normalize_text(review))]
    unique_phrases = list(dict.fromkeys(phrases))
    cumulative_lengths = accumulate(map(len, unique_phrases))
    phrase_count = sum(length <= MAX_REVIEW_CHARACTERS for length in cumulative_lengths)
    return unique_phrases[:phrase_count]


def build_teacher(tag_count: int) -> CharacterTagger:
    encoder = AutoModel.from_pretrained(
        TEACHER_NAME, num_hidden_layers=TEACHER_LAYER_COUNT, attention_probs_dropout_prob=0.0
    )
    encoder.get_input_embeddings().requires_grad_(False)
    vocabulary = AutoTokenizer.from_pretrained(TEACHER_NAME).get_vocab()
    return CharacterTagger(encoder, vocabulary, tag_count)


def build_student(teacher: CharacterTagger, texts: list[str]) -> CharacterTagger:
    """Build an untrained student with a vocabulary of the characters in `texts`."""
    characters = sorted(
        character
        for character, count in Counter("".join(texts)).items()
        if count > 2 or character in teacher.vocabulary
    )
    vocabulary = {token: index for index, token in enumerate(SPECIAL_TOKENS + characters)}
    # With rotary position embeddings, a small model learns local attention much faster.
    config = RoFormerConfig(
        vocab_size=len(vocabulary),
        embedding_size=STUDENT_WIDTH,
        hidden_size=STUDENT_WIDTH,
        num_hidden_layers=3,
        num_attention_heads=4,
        intermediate_size=3 * STUDENT_WIDTH,
        hidden_dropout_prob=0.0,
        attention_probs_dropout_prob=0.0,
        max_position_embeddings=512,
    )
    encoder = RoFormerModel(config)
    # With the teacher's embeddings, a rare character starts close to similar frequent ones.
    encoder.get_input_embeddings().weight.data = project_embeddings(teacher, vocabulary)
    return CharacterTagger(encoder, vocabulary, teacher.tag_classifier.out_features)


def project_embeddings(teacher: CharacterTagger, vocabulary: Vocabulary) -> Tensor:
    """Return the teacher's embeddings of `vocabulary`, reduced to STUDENT_WIDTH by PCA."""
    teacher_ids = [teacher.vocabulary.get(token, teacher.vocabulary[UNK]) for token in vocabulary]
    embeddings = teacher.encoder.get_input_embeddings().weight[teacher_ids]
    centered_embeddings = embeddings - embeddings.mean(0)
    left_vectors, singular_values, _ = torch.linalg.svd(centered_embeddings, full_matrices=False)
    projected = left_vectors[:, :STUDENT_WIDTH] * singular_values[:STUDENT_WIDTH]
    return 0.2 * projected / projected.std()


def build_character_tokenizer(vocabulary: Vocabulary) -> PreTrainedTokenizerFast:
    backend = Tokenizer(models.WordLevel(vocabulary, UNK))
    backend.pre_tokenizer = pre_tokenizers.Split(Regex(r"\S"), "removed", invert=True)
    backend.post_processor = processors.BertProcessing(
        (SEP, vocabulary[SEP]), (CLS, vocabulary[CLS])
    )
    return PreTrainedTokenizerFast(
        tokenizer_object=backend, pad_token=PAD, unk_token=UNK, cls_token=CLS, sep_token=SEP
    )


def save_component(
    directory: Path,
    classpath: str,
    student: CharacterTagger,
    classifier: nn.Linear,
    labels: list[str],
) -> None:
    """Write a component that loads with `hanlp.load(directory, transformer=directory/encoder)`."""
    student.encoder.config.save_pretrained(directory / "encoder")
    build_character_tokenizer(student.vocabulary).save_pretrained(directory / "encoder")
    weights = {
        **student.encoder.state_dict(prefix="encoder.transformer."),
        **classifier.state_dict(prefix="classifier."),
    }
    torch.save({name: tensor.half() for name, tensor in weights.items()}, directory / "model.pt")
    config = {
        "classpath": classpath,
        "hanlp_version": "2.1.5",
        "transformer": "encoder",
        "token_key": "token",
        "tagging_scheme": "BMES" if labels == BMES_LABELS else None,
        "average_subwords": True,
        "crf": False,
        "scalar_mix": None,
        "word_dropout": None,
        "ret_raw_hidden_states": False,
    }
    vocabularies = {
        "tag": {"idx_to_token": labels, "pad_token": None, "unk_token": None, "mutable": False}
    }
    (directory / "config.json").write_text(json.dumps(config, indent=2) + "\n")
    (directory / "vocabs.json").write_text(json.dumps(vocabularies, indent=2) + "\n")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("treebank", type=Path, help="directory with train.tsv and dev.tsv")
    parser.add_argument("reviews", type=Path, nargs="+", help="CSV files with a `review` column")
    parser.add_argument(
        "--work", type=Path, required=True, help="cache directory for the teacher and its labels"
    )
    parser.add_argument("--out", type=Path, required=True, help="output directory")
    parser.add_argument("--epochs", type=int, default=5, help="the student's epoch count")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    random.seed(0)
    torch.manual_seed(0)
    args.work.mkdir(parents=True, exist_ok=True)

    train_sentences = read_treebank(args.treebank / "train.tsv")
    dev_sentences = read_treebank(args.treebank / "dev.tsv")
    tags = sorted({tag for sentence in train_sentences + dev_sentences for tag in sentence.tags})
    gold_examples = [build_gold_example(sentence, tags) for sentence in train_sentences]
    dev_examples = [build_gold_example(sentence, tags) for sentence in dev_sentences]

    teacher = build_teacher(len(tags))
    teacher_path = args.work / "teacher.pt"
    if not teacher_path.exists():
        train_model(
            teacher,
            gold_examples,
            dev_examples,
            epoch_count=2,
            learning_rate=1.5e-4,
            batch_characters=500,
            token_dropout=0.0,
        )
        torch.save(teacher.state_dict(), teacher_path)
    teacher.load_state_dict(torch.load(teacher_path))

    labels_path = args.work / "labels.pt"
    if not labels_path.exists():
        examples = predict_soft_labels(teacher, read_review_phrases(args.reviews))
        # torch.load accepts plain tuples, but no user-defined classes.
        torch.save([tuple(example) for example in examples], labels_path)
    teacher_examples = [
        Example(text=text, targets=targets) for text, targets in torch.load(labels_path)
    ]

    student_examples = 2 * gold_examples + teacher_examples  # the treebank is oversampled
    student = build_student(teacher, [example.text for example in student_examples])
    train_model(
        student,
        student_examples,
        dev_examples,
        epoch_count=args.epochs,
        learning_rate=2e-3,
        batch_characters=1500,
        token_dropout=0.02,
    )
    torch.save(student.state_dict(), args.work / "student.pt")
    save_component(
        args.out / "tokenizer", TOKENIZER_CLASSPATH, student, student.bmes_classifier, BMES_LABELS
    )
    save_component(args.out / "tagger", TAGGER_CLASSPATH, student, student.tag_classifier, tags)


if __name__ == "__main__":
    main()
