"""The variants `recombine` and `best`, which train a classifier on recombined samples.

The training set lacks some combinations of labels. These variants generate samples of the missing
combinations from the samples that it has, and then need no search at test time.

- `forms` and `occlusion` define the ways in which components can make up a sample.
- `separator` learns to split samples into their components, and joins components anew.
- `poses` and `pose_extractor` handle images of one object, which is moved instead of split.
- `training` trains the classifier on the generated samples.
- `choice` finds the form of composition that fits the data.
"""
