"""Model -> plans: the options, the shapes and the build itself."""
