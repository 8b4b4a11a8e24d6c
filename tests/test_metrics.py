"""Classification metrics, the selection of focus aspects, and calibration."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import accuracy_score, balanced_accuracy_score, f1_score, log_loss

from aspectgraph.data.catalogue import FOCUS_ASPECTS
from aspectgraph.errors import UserError
from aspectgraph.evaluation.metrics import (
    compute_aspect_metrics,
    compute_metrics,
    select_focus_columns,
)
from aspectgraph.evaluation.scoring import GoldLabels
from aspectgraph.inference.calibration import Calibration
from aspectgraph.inference.engine import Logits
from aspectgraph.inference.predictions import Predictions
from aspectgraph.inference.span_decoding import ExtractedOpinions
from aspectgraph.schema import (
    ABSENT,
    CLASSES,
    NEGATIVE,
    NEUTRAL,
    POLARITY_COUNT,
    POSITIVE,
    OpinionTuple,
)
from aspectgraph.text.span_links import SpanPair
from aspectgraph.training.calibration_fitting import fit_calibration

ROUNDING_TOLERANCE = 0.0051  # metrics are rounded to two decimals


def approximate_percent(fraction):
    return pytest.approx(100 * fraction, abs=ROUNDING_TOLERANCE)


def test_metrics_match_hand_computed_values():
    gold = np.array([[POSITIVE, ABSENT], [POSITIVE, NEGATIVE], [NEGATIVE, ABSENT]])
    predictions = Predictions(
        mentioned=np.array([[True, True], [True, False], [True, False]]),
        polarity=np.array([[POSITIVE, POSITIVE], [NEGATIVE, NEGATIVE], [NEGATIVE, NEUTRAL]]),
    )

    metrics = compute_metrics(gold, predictions, focus_columns=[1])
    metrics_by_category = compute_aspect_metrics(gold, predictions, categories=["a", "b"])

    assert metrics["polarity"] == {
        "macro_f1": approximate_percent((4 / 5 + 2 / 3) / 2),
        "accuracy": 75,
        "balanced_accuracy": 75,
        "negative_f1": 80,
        "neutral_f1": None,
        "positive_f1": approximate_percent(2 / 3),
        "mean_aspect_f1": approximate_percent((2 / 3 + 1) / 2),
    }
    assert metrics["focus"]["macro_f1"] == 100
    assert metrics["detection"]["f1"] == 75
    assert metrics["official_f1"] == approximate_percent((2 / 3 + 1 / 6) / 2)
    assert metrics_by_category["b"]["official_f1"] == approximate_percent(1 / 6)


def test_mixed_metrics_score_only_reviews_whose_gold_polarities_differ():
    gold = np.array(
        [
            [POSITIVE, NEGATIVE, ABSENT],  # mixed
            [POSITIVE, POSITIVE, NEUTRAL],  # mixed
            [POSITIVE, POSITIVE, POSITIVE],
            [ABSENT, NEGATIVE, NEGATIVE],
            [ABSENT, ABSENT, ABSENT],
        ]
    )
    # The model copies one polarity to all aspects of a review.
    polarity = np.repeat([[POSITIVE], [POSITIVE], [POSITIVE], [NEGATIVE], [NEUTRAL]], 3, axis=1)

    metrics = compute_metrics(gold, Predictions(mentioned=None, polarity=polarity), [])

    assert metrics["polarity"]["accuracy"] == 80
    # Positive has precision 3/5 and recall 1; the other two classes have an F1 of 0.
    assert metrics["mixed"] == {"macro_f1": approximate_percent(3 / 4 / 3), "accuracy": 60}


def test_mixed_metrics_are_null_without_mixed_reviews():
    gold = np.array([[POSITIVE, ABSENT], [NEGATIVE, NEGATIVE]])
    predictions = Predictions(mentioned=None, polarity=np.full(gold.shape, POSITIVE))

    assert compute_metrics(gold, predictions, [])["mixed"] == {"macro_f1": None, "accuracy": None}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", range(20))
def test_metrics_match_scikit_learn(seed):
    all_columns, focus_columns = [0, 1, 2], [0, 2]
    generator = np.random.default_rng(seed)
    shape = (generator.integers(2, 25), len(all_columns))
    gold = generator.choice(len(CLASSES), shape, p=[0.2, 0.05, 0.35, 0.4])
    gold[0] = POSITIVE  # every aspect has at least one mention
    is_mentioned = gold != ABSENT
    predictions = Predictions(
        mentioned=generator.random(shape) < 0.6,
        polarity=generator.choice(POLARITY_COUNT, shape, p=[0.3, 0.05, 0.65]),
    )

    def score_polarity(score_function, columns):
        mask = is_mentioned[:, columns]
        return score_function(gold[:, columns][mask], predictions.polarity[:, columns][mask])

    def compute_macro_f1(gold_labels, predicted_labels):
        return f1_score(gold_labels, predicted_labels, average="macro")

    metrics = compute_metrics(gold, predictions, focus_columns)

    for group_name, columns in [("polarity", all_columns), ("focus", focus_columns)]:
        aspect_f1_scores = [score_polarity(compute_macro_f1, [column]) for column in columns]
        expected_scores = {
            "macro_f1": score_polarity(compute_macro_f1, columns),
            "accuracy": score_polarity(accuracy_score, columns),
            "balanced_accuracy": score_polarity(balanced_accuracy_score, columns),
            "mean_aspect_f1": np.mean(aspect_f1_scores),
        }
        for name, expected in expected_scores.items():
            assert metrics[group_name][name] == approximate_percent(expected), name
    detection_f1 = f1_score(is_mentioned.ravel(), predictions.mentioned.ravel())
    assert metrics["detection"]["f1"] == approximate_percent(detection_f1)
    four_class_f1_scores = [
        compute_macro_f1(gold[:, column], predictions.labels[:, column]) for column in all_columns
    ]
    assert metrics["official_f1"] == approximate_percent(np.mean(four_class_f1_scores))


def test_focus_prefers_setting_then_catalogue_then_most_mentioned():
    categories = ["a", "b", "c", "d", "e"]
    catalogue_categories = ["a", *FOCUS_ASPECTS[0]]
    class_counts = np.zeros((len(categories), len(CLASSES)), int)
    class_counts[:, ABSENT] = [1, 9, 2, 3, 4]  # b is the least mentioned

    assert select_focus_columns(categories, ["b"], class_counts) == [1]
    assert select_focus_columns(catalogue_categories, [], class_counts) == [1, 2, 3, 4]
    assert select_focus_columns(categories, [], class_counts) == [0, 2, 3, 4]
    with pytest.raises(UserError, match="unknown focus aspect z"):
        select_focus_columns(categories, ["z"], class_counts)


def test_calibration_recovers_temperatures_of_overconfident_logits():
    review_count, aspect_count = 3000, 2
    mention_scale, polarity_scale = 2, 3
    generator = np.random.default_rng(0)
    mention_logits = generator.normal(size=(review_count, aspect_count))
    polarity_logits = generator.normal(size=(review_count, aspect_count, POLARITY_COUNT))
    # Adding Gumbel noise samples from the softmax, and adding logistic noise from the sigmoid.
    polarity = (polarity_logits + generator.gumbel(size=polarity_logits.shape)).argmax(-1)
    is_mentioned = mention_logits + generator.logistic(size=mention_logits.shape) > 0

    calibration = fit_calibration(
        Logits(mention=mention_scale * mention_logits, polarity=polarity_scale * polarity_logits),
        GoldLabels(labels=np.where(is_mentioned, polarity, ABSENT)),
        class_counts=np.ones((aspect_count, len(CLASSES)), int),
    )

    assert calibration.mention_temperature == pytest.approx(mention_scale, rel=0.1)
    assert calibration.polarity_temperature == pytest.approx(polarity_scale, rel=0.1)


def test_calibration_excludes_classes_missing_from_training_split():
    review_count, aspect_count = 4, 2
    # The logits and the dev labels say that both aspects are mentioned and neutral.
    logits = Logits(
        mention=np.full((review_count, aspect_count), 5.0),
        polarity=np.tile([0.0, 9.0, 1.0], (review_count, aspect_count, 1)),
    )
    gold = GoldLabels(labels=np.full((review_count, aspect_count), NEUTRAL))
    # The training split has no neutral label, and no mention of the second aspect.
    class_counts = np.array([[5, 0, 5, 0], [0, 0, 0, 10]])

    predictions = fit_calibration(logits, gold, class_counts).decode_labels(logits)

    assert predictions.labels.tolist() == [[POSITIVE, ABSENT]] * review_count


def generate_extracted_opinions(seed):
    """Return logits, gold labels, and whether each review's one opinion has the correct category.

    The category logits are always confident, but only the span logit predicts correctness.
    """
    review_count, category_count = 400, 2
    generator = np.random.default_rng(seed)
    span_logits = generator.uniform(0, 6, review_count)
    is_correct = span_logits - 3 + generator.logistic(size=review_count) > 0
    pair = SpanPair(term_span=(0, 2), opinion_span=(2, 4))
    opinion_logits = np.array([[0.0, 0.0, 3.0, 5.0, 0.0]])  # positive, and the first category
    logits = Logits(
        mention=np.tile([1.0, -1.0], (review_count, 1)),
        polarity=np.zeros((review_count, category_count, POLARITY_COUNT)),
        extracted=[
            ExtractedOpinions(pairs=[pair], logits=opinion_logits, span_logits=np.array([logit]))
            for logit in span_logits
        ],
    )
    gold_categories = np.where(is_correct, 0, 1)
    gold = GoldLabels(
        labels=np.where(gold_categories[:, None] == np.arange(category_count), POSITIVE, ABSENT),
        opinions=[[OpinionTuple(*pair, index, POSITIVE)] for index in gold_categories.tolist()],
    )
    return logits, gold, is_correct


def test_fitted_aspect_weights_reduce_log_loss_on_dev_and_unseen_reviews():
    dev_split, test_split = generate_extracted_opinions(0), generate_extracted_opinions(1)
    dev_logits, dev_gold, _ = dev_split

    fitted = fit_calibration(dev_logits, dev_gold, class_counts=np.ones((2, len(CLASSES)), int))

    unfitted = replace(fitted, aspect_weights=Calibration.aspect_weights)
    for logits, _, is_correct in (dev_split, test_split):
        probabilities = fitted.compute_aspect_probabilities(logits)
        unfitted_loss = log_loss(is_correct, unfitted.compute_aspect_probabilities(logits))
        constant_loss = log_loss(is_correct, np.full(len(is_correct), is_correct.mean()))
        assert log_loss(is_correct, probabilities) < 0.8 * min(unfitted_loss, constant_loss)
        assert probabilities.mean() == pytest.approx(is_correct.mean(), abs=0.05)
