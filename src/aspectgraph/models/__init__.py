"""The encoder, the RBT-BiAtt-GCN head, the baselines and the PyTorch engine."""
