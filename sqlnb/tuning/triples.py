"""Moves what two of a triple's columns explain into the table of that pair, where the model has one."""

from collections.abc import Iterator, Mapping
from itertools import permutations

import numpy as np

from sqlnb.spec.model_spec import Term
from sqlnb.tuning.basis import Array, Axes, Axis


def compute_pair_transfers(
    interactions: Mapping[Term, Axes], tables: Mapping[Term, Array]
) -> Iterator[tuple[Term, Array]]:
    """Changes to the interactions, by cell and class, that change no score. `tables` has the whole of each triple."""
    for triple, pair in permutations(interactions, 2):
        if not {*pair.column_names} < {*triple.column_names}:
            continue
        axes, shape = interactions[triple], [len(axis.levels) for axis in interactions[triple]]
        [third] = (index for index, name in enumerate(triple.column_names) if name not in pair.column_names)
        shares = np.bincount(axes[third].codes, minlength=shape[third]) / len(axes[third].codes)
        mean = np.tensordot(shares, tables[triple].reshape(*shape, -1), (0, third))
        shared_axes = axes[:third] + axes[third + 1 :]
        added = _resample(mean, shared_axes, interactions[pair])
        removed = np.expand_dims(_resample(added, interactions[pair], shared_axes), third).repeat(shape[third], third)
        yield pair, added.reshape(-1, mean.shape[-1])
        yield triple, -removed.reshape(-1, mean.shape[-1])


def _resample(table: Array, old_axes: Axes, new_axes: Axes) -> Array:
    first, second = map(_create_averaging_matrix, old_axes, new_axes, strict=True)
    return np.asarray(np.einsum("ia,jb,abk->ijk", first, second, table, optimize=True))


def _create_averaging_matrix(old: Axis, new: Axis) -> Array:
    """By new and old level. Of two resolutions of a number, each bin of the finer lies in one bin of the other."""
    if old is new:
        return np.eye(len(old.levels))
    counts = np.zeros((len(new.levels), len(old.levels)))
    np.add.at(counts, (new.codes, old.codes), 1)
    counts[-1, -1] += 1  # The sample may lack the missing level.
    return np.asarray(counts / np.maximum(counts.sum(axis=1, keepdims=True), 1))
