"""Text processing: normalization, tagging, cue words, aspect graphs and token windows."""
