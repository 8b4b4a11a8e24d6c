"""Copy or download `data.source` into data/downloaded."""

from pathlib import Path

from aspectgraph.data.catalogue import CATALOGUE_NAMES
from aspectgraph.data.download import fetch_source
from aspectgraph.settings import Settings
from source_links import link_source
from stage_runner import DOWNLOAD_DIRECTORY, resolve_in_checkout, run_stage

SOURCE_LINK = Path("data/links/source")
CHECKOUT_LINK = Path("data/links/checkout")


def download(settings: Settings) -> None:
    source = settings.data.source
    if source not in CATALOGUE_NAMES:
        source = resolve_in_checkout(source)
    link_source(SOURCE_LINK, CHECKOUT_LINK, fetch_source(source, DOWNLOAD_DIRECTORY))


if __name__ == "__main__":
    run_stage(download)
