"""Train the translation sample, which puts the numbers from one to 999 from English into German.

Needs TensorFlow 1.15. It is laid out as translation projects of its time were: text and vocabulary files, a tf.data
pipeline with lookup tables, dropout and attention. Only the training graph is saved. The project's folder is written,
as numbers_nmt.tar.xz, beside this file.
"""

import os
import tarfile
import tempfile
from pathlib import Path

import tensorflow as tf
from tensorflow.contrib import lookup, rnn, seq2seq

UNITS, STEPS = 24, 1500
SPECIAL = ["<unk>", "<s>", "</s>"]
SMALL = {
    "en": "one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen "
    "eighteen nineteen",
    "de": "ein zwei drei vier fünf sechs sieben acht neun zehn elf zwölf dreizehn vierzehn fünfzehn sechzehn siebzehn "
    "achtzehn neunzehn",
}
TENS = {
    "en": "twenty thirty forty fifty sixty seventy eighty ninety",
    "de": "zwanzig dreißig vierzig fünfzig sechzig siebzig achtzig neunzig",
}


def spelled(number, language):
    """German says the units before the tens."""
    small, tens = SMALL[language].split(), TENS[language].split()
    hundreds, rest = divmod(number, 100)
    words = [small[hundreds - 1], "hundred" if language == "en" else "hundert"] if hundreds else []
    if rest >= 20 and rest % 10:
        ten, unit = tens[rest // 10 - 2], small[rest % 10 - 1]
        words += [ten, unit] if language == "en" else [unit, "und", ten]
    elif rest:
        words.append(
            tens[rest // 10 - 2] if rest >= 20 else "eins" if (rest, language) == (1, "de") else small[rest - 1]
        )
    return words


def write_corpus(language):
    """Gives the size of the vocabulary. Every 37th number is held out."""
    sentences = {number: spelled(number, language) for number in range(1, 1000)}
    words = SPECIAL + sorted({word for sentence in sentences.values() for word in sentence})
    files = {
        "vocab": words,
        "train": [" ".join(sentence) for number, sentence in sentences.items() if number % 37],
        "test": [" ".join(sentence) for number, sentence in sentences.items() if not number % 37],
    }
    for name, lines in files.items():
        Path(f"data/{name}.{language}").write_text("\n".join(lines) + "\n", "utf-8")
    return len(words)


def batches():
    """The iterator of the sources, their lengths, the targets between <s> and </s>, and their counts of steps."""
    english, german = (lookup.index_table_from_file(f"data/vocab.{each}", default_value=0) for each in ("en", "de"))

    def as_ids(source, target):
        source = english.lookup(tf.string_split([source]).values)
        target = german.lookup(tf.concat([["<s>"], tf.string_split([target]).values, ["</s>"]], 0))
        return tf.cast(source, tf.int32), tf.size(source), tf.cast(target, tf.int32), tf.size(target) - 1

    pairs = tf.data.Dataset.zip(tuple(tf.data.TextLineDataset(f"data/train.{each}") for each in ("en", "de")))
    pairs = pairs.map(as_ids).cache().shuffle(1000, seed=0).repeat()
    return pairs.padded_batch(64, ([None], [], [None], [])).make_initializable_iterator()


def loss_of(source, source_lengths, target, steps, sizes):
    def embedded(ids, name, size):
        return tf.nn.embedding_lookup(tf.get_variable(name, [size, 16]), ids)

    encoder, decoder = (rnn.DropoutWrapper(rnn.LSTMCell(UNITS), input_keep_prob=0.9) for _ in range(2))
    x = embedded(source, "source_embedding", sizes[0])
    memory, state = tf.nn.dynamic_rnn(encoder, x, source_lengths, dtype=tf.float32, scope="encoder")
    attention = seq2seq.LuongAttention(UNITS, memory, source_lengths, scale=True)
    cell = seq2seq.AttentionWrapper(decoder, attention, attention_layer_size=UNITS)
    state = cell.zero_state(tf.size(source_lengths), tf.float32).clone(cell_state=state)
    helper = seq2seq.TrainingHelper(embedded(target[:, :-1], "target_embedding", sizes[1]), steps)
    outputs = seq2seq.dynamic_decode(seq2seq.BasicDecoder(cell, helper, state))[0].rnn_output
    logits = tf.layers.dense(outputs, sizes[1], name="projection")
    return seq2seq.sequence_loss(logits, target[:, 1:], tf.sequence_mask(steps, dtype=tf.float32))


def train():
    tf.set_random_seed(0)
    Path("data").mkdir()
    sizes = [write_corpus(language) for language in ("en", "de")]
    iterator, step = batches(), tf.train.create_global_step()
    loss = loss_of(*iterator.get_next(), sizes)
    update = tf.train.AdamOptimizer(tf.train.cosine_decay(0.02, step, STEPS)).minimize(loss, step)
    with tf.Session() as session:
        session.run([tf.global_variables_initializer(), tf.tables_initializer()])
        session.run(iterator.initializer)
        for _ in range(STEPS):
            session.run(update)
        print(f"the loss is {session.run(loss):.4f}")
        saver = tf.train.Saver([*tf.trainable_variables(), step], save_relative_paths=True)
        saver.save(session, "run/translate.ckpt", step)


def main():
    packed = Path(__file__).absolute().with_name("numbers_nmt.tar.xz")
    with tempfile.TemporaryDirectory() as scratch, tarfile.open(packed, "w:xz", preset=9) as archive:
        os.chdir(scratch)
        train()
        archive.add(scratch, "numbers_nmt")


if __name__ == "__main__":
    main()
