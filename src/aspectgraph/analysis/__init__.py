"""Apply a trained model to texts, tables and labelled data."""
