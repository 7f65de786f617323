"""Decoders whose steps are written out one by one, as tf.contrib.legacy_seq2seq does for each bucket."""
