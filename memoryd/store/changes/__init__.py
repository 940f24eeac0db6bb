"""Who changed what: the changes, the authors of lines, what is held, and reverts.

Every snapshot is followed by `tracking`, which splits what differs into steps and gives each to its
actors. A live change is therefore what was done to the store, in every mode, and a revert is those
steps taken backwards. A held change hasn't touched the store: it is files with a merge base.
"""
