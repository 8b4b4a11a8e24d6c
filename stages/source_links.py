"""Let DVC track a file that a parameter names.

DVC cannot depend on a value that is sometimes a path and sometimes a name, so a stage lists a
symlink to the file as an output. When the target changes, the output has changed and the stage
reruns.
"""

import os
from pathlib import Path

PLACEHOLDER_TARGET = Path("data/citrus/reviews.csv")  # any file that exists in every clone


def link_source(source_link: Path, checkout_link: Path, local_path: Path | None) -> None:
    """Point `source_link` to `local_path`, or to a placeholder if the parameter is not a path.

    In a queued experiment's copy, a relative `source_link` is broken, which DVC treats as an
    error. DVC checks `checkout_link` first. It points to .dvc, whose config.local differs in every
    copy (see .dvcignore), so the stage reruns before the broken link is followed.
    """
    _replace_symlink(source_link, local_path or PLACEHOLDER_TARGET)
    is_relative = local_path is not None and not local_path.is_absolute()
    _replace_symlink(checkout_link, Path(".dvc") if is_relative else PLACEHOLDER_TARGET)


def _replace_symlink(link_path: Path, target: Path) -> None:
    link_path.parent.mkdir(exist_ok=True)
    link_path.unlink(missing_ok=True)
    link_path.symlink_to(
        target if target.is_absolute() else os.path.relpath(target, link_path.parent)
    )
