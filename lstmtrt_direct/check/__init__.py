"""The float64 reference, the network simulator, verification and diagnosis."""
