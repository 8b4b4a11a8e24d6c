"""Write predictions in the format that the output's suffix selects."""

import logging
from pathlib import Path

from aspectgraph.analysis.analyzer import Analyzer
from aspectgraph.analysis.label_studio_export import (
    TASKS_SUFFIX,
    get_config_path,
    write_label_studio_tasks,
)
from aspectgraph.analysis.output_table import build_output_table
from aspectgraph.analysis.table_prediction import TablePrediction
from aspectgraph.data.file_writers import WRITERS, write_table
from aspectgraph.schema import POLARITIES

logger = logging.getLogger(__name__)

OUTPUT_SUFFIXES = (*WRITERS, TASKS_SUFFIX)


def write_predictions(path: Path, prediction: TablePrediction, analyzer: Analyzer) -> None:
    """Run the lazy `prediction` of `analyzer`, and write it as a table or as Label Studio tasks."""
    if path.suffix.lower() == TASKS_SUFFIX:
        write_label_studio_tasks(path, prediction.row_results, analyzer.aspects)
        logger.info("wrote the labelling config to %s", get_config_path(path))
        return
    task = analyzer.metadata.task
    schema, rows = build_output_table(prediction.table, prediction.row_results, task)
    write_table(path, schema, rows, {"aspect": analyzer.aspects, "polarity": list(POLARITIES)})
