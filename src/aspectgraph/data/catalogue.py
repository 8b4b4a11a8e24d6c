"""The datasets that `data.source` accepts by name, and their download locations."""

import os
from pathlib import Path
from typing import NamedTuple

BASE_URL = "https://raw.githubusercontent.com"
MIRROR_VARIABLE = "ASPECTGRAPH_MIRROR"  # the environment variable that replaces BASE_URL
ASAP_NAME = "asap"


class RemoteFile(NamedTuple):
    """A file in a GitHub repository, pinned to a commit."""

    url_path: str  # owner/repository/commit/file, relative to BASE_URL
    blob_id: str  # the output of `git hash-object` for the file
    archive_member: str | None = None  # if the file is a zip archive, the file name to extract


_AIC_PREFIX = (
    "xiaoyong-z/2018-AIchallenger_emotion_analysis_27th/3847873b9037a44431dca403c5e3ea26c97d0a31"
)
_ASAP_PREFIX = "Meituan-Dianping/asap/975122a60065240124df62cb4d5dbfd19ed9ef2c/data"
_SEMEVAL_PREFIX = (
    "l294265421/ABSA-datasets/d893e47d58a8899cabb366b8d0e4594af738e782/data/SemEval-2014-Task-4"
)
_SEMEVAL_TRAIN_PREFIX = "origin/SemEval'14-ABSA-TrainData_v2 & AnnotationGuidelines"
_SEMEVAL_TEST_PREFIX = "origin/ABSA_Gold_TestData"
_MAMS_PREFIX = "siat-nlp/MAMS-for-ABSA/cddcdb0f423b3fdb2c76b70744737abed3a00d17/data/MAMS-ATSA/raw"
_NLP_CORPUS_PREFIX = "SophonPlus/ChineseNlpCorpus/a0b781d72158bde242c0626c9e354d2b328865ff/datasets"
_CAMERA_PREFIX = (
    "yangheng95/ABSADatasets/676bcd3d88a901853c74acf364c9ad5c431b0e23"
    "/datasets/apc_datasets/102.Chinese/103.camera/camera"
)

# Maps each dataset name to its files, by local file name.
DOWNLOADS = {
    # The contest published no labelled test set, so its validation set is the test split.
    "aic2018": {
        "train.csv": RemoteFile(
            url_path=f"{_AIC_PREFIX}/ai_challenger_fsauor2018_trainingset_20180816.zip",
            blob_id="7f025fc73ebb21aafc7d6c235af57431651440d4",
            archive_member="sentiment_analysis_trainingset.csv",
        ),
        "test.csv": RemoteFile(
            url_path=f"{_AIC_PREFIX}/ai_challenger_sentiment_analysis_validationset_20180816"
            "/sentiment_analysis_validationset.csv",
            blob_id="1c74171593d6a26a3ba2b69dfdabdfd1dd9ccff6",
        ),
    },
    ASAP_NAME: {
        "train.csv": RemoteFile(
            url_path=f"{_ASAP_PREFIX}/train.csv",
            blob_id="8f0cc5500a37a0552e9fb45b1539d2fca7cd8752",
        ),
        "dev.csv": RemoteFile(
            url_path=f"{_ASAP_PREFIX}/dev.csv",
            blob_id="0d2d15dd3452d109bcc526da22ec05bc46e4832f",
        ),
        "test.csv": RemoteFile(
            url_path=f"{_ASAP_PREFIX}/test.csv",
            blob_id="5c02ff90be63f5e8b09b0c9e492a4ea6b72d60c0",
        ),
    },
    "semeval14-restaurants": {
        "train.xml": RemoteFile(
            url_path=f"{_SEMEVAL_PREFIX}-REST/{_SEMEVAL_TRAIN_PREFIX}/Restaurants_Train_v2.xml",
            blob_id="78ed2f991c87301c18bb78777248f48307dc5b24",
        ),
        "test.xml": RemoteFile(
            url_path=f"{_SEMEVAL_PREFIX}-REST/{_SEMEVAL_TEST_PREFIX}/Restaurants_Test_Gold.xml",
            blob_id="83442de5d4e2e436e39716c8b3afd6249c0aa2e2",
        ),
    },
    "semeval14-laptops": {
        "train.xml": RemoteFile(
            url_path=f"{_SEMEVAL_PREFIX}-LAPT/{_SEMEVAL_TRAIN_PREFIX}/Laptop_Train_v2.xml",
            blob_id="bf59b2157626e6e9033beee9126045f1211c4adc",
        ),
        "test.xml": RemoteFile(
            url_path=f"{_SEMEVAL_PREFIX}-LAPT/{_SEMEVAL_TEST_PREFIX}/Laptops_Test_Gold.xml",
            blob_id="141279df9a52e0a3f4c7716c05ceb246d14c6928",
        ),
    },
    "mams": {
        "train.xml": RemoteFile(
            url_path=f"{_MAMS_PREFIX}/train.xml",
            blob_id="adaab1b0559c2038eeb2bc835245e907414a07f4",
        ),
        "dev.xml": RemoteFile(
            url_path=f"{_MAMS_PREFIX}/val.xml",
            blob_id="5bb99e3404dcfa6ed76ad2119d642d0a1defb852",
        ),
        "test.xml": RemoteFile(
            url_path=f"{_MAMS_PREFIX}/test.xml",
            blob_id="ee999a9225c5f7fb05e9ac4224b0427b51850d62",
        ),
    },
    "camera": {
        "train.txt": RemoteFile(
            url_path=f"{_CAMERA_PREFIX}.train.txt",
            blob_id="d499227fe561457720d8037665b5d433eaa2c87d",
        ),
        "test.txt": RemoteFile(
            url_path=f"{_CAMERA_PREFIX}.test.txt",
            blob_id="a3d3c95ceb67c12b9d54fbe1c7db83910979654d",
        ),
    },
}
SUBSET_NAME = "aic2018-subset"  # the reviews that the benchmarks use
SUBSET_PARENT_NAME = "aic2018"  # the dataset from which the subset is selected
SAMPLE_NAME = "citrus"  # the bundled sample, which a language model wrote and labelled
GENERAL_NAME = "general"  # bundled labels, which a language model gave to these public texts
GENERAL_TEXT_FILES = {
    "shopping.csv": RemoteFile(
        url_path=f"{_NLP_CORPUS_PREFIX}/online_shopping_10_cats/online_shopping_10_cats.zip",
        blob_id="6681e628059044a9d79f07697b5a3989191ad1af",
        archive_member="online_shopping_10_cats.csv",
    ),
    "takeaway.csv": RemoteFile(
        url_path=f"{_NLP_CORPUS_PREFIX}/waimai_10k/waimai_10k.csv",
        blob_id="58f24cc0b5f44f461bad18515217bbb17820970a",
    ),
    "restaurants.csv": DOWNLOADS[ASAP_NAME]["train.csv"],
}
CATALOGUE_NAMES = (SAMPLE_NAME, GENERAL_NAME, *DOWNLOADS, SUBSET_NAME)

# For aic2018 and for asap, the most frequent aspect of service, price, ambience and food.
FOCUS_ASPECTS = (
    ("service_waiters_attitude", "price_level", "environment_decoration", "dish_taste"),
    ("Service#Hospitality", "Price#Level", "Ambience#Decoration", "Food#Taste"),
)
# Every aspect name in aic2018 and asap starts with one of these prefixes.
ASPECT_PREFIXES = (
    *("location_", "service_", "price_", "environment_", "dish_", "others_"),
    *("Location#", "Service#", "Price#", "Ambience#", "Food#"),
)


def get_base_url() -> str:
    """Return the mirror's URL if one is set, otherwise BASE_URL."""
    return (os.environ.get(MIRROR_VARIABLE) or BASE_URL).rstrip("/")


def get_sample_path() -> Path:
    return get_bundled_directory(SAMPLE_NAME) / "reviews.csv"


def get_bundled_directory(dataset_name: str) -> Path:
    """Return the directory of a bundled dataset, in an installed package or in a checkout."""
    package_directory = Path(__file__).parent
    installed_directory = package_directory / "bundled" / dataset_name
    if installed_directory.is_dir():
        return installed_directory
    return package_directory.parents[2] / "data" / dataset_name
