"""The loops of tf.contrib.seq2seq.dynamic_decode, as Decode nodes."""
