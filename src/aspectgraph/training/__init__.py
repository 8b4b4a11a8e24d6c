"""The training pipeline, distillation and hyperparameter search."""
