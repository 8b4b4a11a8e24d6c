"""Convert the objects of a JSON array or of a JSON Lines file into labelled reviews."""

from collections.abc import Callable
from pathlib import Path

from aspectgraph.data.annotation_formats.records import SourceReview
from aspectgraph.data.file_readers import JsonRecord, read_json_records
from aspectgraph.errors import UserError


def convert_json_records(
    path: Path,
    encoding: str,
    convert_record: Callable[[int, JsonRecord], SourceReview],
    description: str,
) -> list[SourceReview]:
    """Return the review of each record.

    Args:
        path: A JSON array or a JSON Lines file.
        encoding: The file's encoding.
        convert_record: Takes the line number and the record. It may raise a ValueError.
        description: What a record should be, for the error about a malformed one.
    """
    reviews = []
    for line_number, record in read_json_records(path, encoding):
        location = f"{path}, line {line_number}"
        try:
            reviews.append(convert_record(line_number, record))
        except KeyError as error:
            raise UserError(f"{location}: expected {description}, with {error}") from None
        except (TypeError, AttributeError) as error:
            raise UserError(f"{location}: expected {description}: {error}") from None
        except ValueError as error:
            raise UserError(f"{location}: {error}") from None
    return reviews
