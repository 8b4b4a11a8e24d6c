"""Search for the best GCN depth on dev, and print the command that applies it."""

from aspectgraph.files import write_json
from aspectgraph.models.encoder import Encoder
from aspectgraph.settings import Settings
from aspectgraph.training.initial_model import inherit_settings
from aspectgraph.training.search import (
    DEPTH_KEY,
    format_apply_command,
    run_search,
    select_best_trial,
)
from initial_inputs import read_initial_model
from stage_inputs import read_dataset
from stage_runner import CHECKPOINT_DIRECTORY, ENCODER_DIRECTORY, METRICS_DIRECTORY, run_stage


def search(settings: Settings) -> None:
    initial_model = read_initial_model()
    encoder = Encoder(inherit_settings(settings, initial_model).encoder, ENCODER_DIRECTORY)
    trials = run_search(
        read_dataset(encoder), encoder, settings.search, CHECKPOINT_DIRECTORY, initial_model
    )
    best_trial = select_best_trial(trials)
    summary = {
        "best": best_trial["settings"],
        "dev_score": best_trial["dev_score"],
        "trials": len(trials),
        "pruned": sum(trial["pruned"] for trial in trials),
    }
    write_json(METRICS_DIRECTORY / "search.json", summary)
    plot_rows = [{"layers": trial["settings"][DEPTH_KEY]} | trial for trial in trials]
    write_json(METRICS_DIRECTORY / "plots/depth.json", plot_rows)
    print(f"To apply the best trial: {format_apply_command(best_trial)}")


if __name__ == "__main__":
    run_stage(search)
