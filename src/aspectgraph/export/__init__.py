"""Write model directories: ONNX export, int8 quantization and the parity check."""
