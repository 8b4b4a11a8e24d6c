"""Draw docs/report.png from the model-written sample, with fictitious dates and products.

Usage: python scripts/draw_report_picture.py
"""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from playwright.sync_api import sync_playwright

from aspectgraph.data.catalogue import get_sample_path
from aspectgraph.report.render import write_page
from aspectgraph.report.summarization import summarize_reviews

PICTURE_PATH = Path(__file__).parents[1] / "docs/report.png"
MONTHS = pd.date_range("2026-01-01", periods=6, freq="MS")
PRODUCTS = ["沃柑", "砂糖橘", "脐橙"]
WORSENED_ASPECTS = ["物流", "包装"]
MOVED_FRACTION = 0.5  # of the complaints about WORSENED_ASPECTS, which move to the last month
WIDTH, HEIGHT = 1200, 1274


def build_export() -> pd.DataFrame:
    generator = np.random.default_rng(0)
    labels = pd.read_csv(get_sample_path())
    reviews = labels.drop_duplicates("id")
    complaints = labels[
        (labels["polarity"] == "negative") & labels["aspect"].isin(WORSENED_ASPECTS)
    ]
    is_moved = reviews["id"].isin(complaints["id"]) & (
        generator.random(len(reviews)) < MOVED_FRACTION
    )
    return pd.DataFrame(
        {
            "评价内容": reviews["text"],
            "评价时间": np.where(
                is_moved, MONTHS.to_numpy()[-1], generator.choice(MONTHS, len(reviews))
            ),
            "商品": generator.choice(PRODUCTS, len(reviews)),
        }
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as directory, sync_playwright() as playwright:
        page_path = Path(directory, "report.html")
        write_page(summarize_reviews(build_export()), page_path, "zh")
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": WIDTH, "height": HEIGHT})
        page.goto(page_path.as_uri())
        page.screenshot(path=PICTURE_PATH)


if __name__ == "__main__":
    main()
