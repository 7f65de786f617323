"""Model -> TensorRT network."""
