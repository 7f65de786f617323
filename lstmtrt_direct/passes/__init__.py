"""Model -> Model rewrites, and analyses of a model."""
