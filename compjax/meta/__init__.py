"""Meta seq2seq: task families, supports, episodes, the learner, training and evaluation.

Everything is written for one seed, as pure functions of a key and arrays.
"""
