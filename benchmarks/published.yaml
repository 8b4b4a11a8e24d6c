# Scores published in other work, keyed by the table and row that they are compared with.

baselines: # Yin and Hou 2024: macro-F1 on four unnamed aspects, one run
  RBG: "78.21"
  ATAE-LSTM: "64.72"
  IAN: "62.32"
  AEN: "63.36"
  BERT-LSTM: "73.36"

ablations:
  RBG: "78.21"
  without part of speech: "74.10"
  without position: "73.24"
  without GCN: "72.51"

english: # accuracy / macro-F1 on Restaurants 14, Laptops 14 and MAMS, as later papers quote them
  BERT-SPC: [84.46 / 76.98, 78.99 / 75.03, ""]
  SDGCN-BERT: [83.57 / 76.47, 81.35 / 78.34, ""]
  DualGCN-BERT: [87.13 / 81.16, 81.80 / 78.10, ""]
  LSA-T: [87.32 / 81.86, 81.35 / 78.43, 83.51 / 82.90]
