"""The graph of shared neighbours, and small groups of points that it holds together."""

import numpy as np
from scipy.sparse import csr_array

from fastms._types import Indices
from fastms.modes.graphs import best_of_each, components
from fastms.selection.spacing import Neighbourhoods

LEAST_LINK = 0.04  # of its volume; a small group that is held less firmly stays alone
MOST_ROUNDS = 12


def shared_neighbour_graph(near: Neighbourhoods) -> csr_array:
    """A link to each neighbour, by the square of the share of neighbours that both have."""
    own = np.column_stack([np.arange(near.n), near.numbers]).astype(np.int32)
    theirs, shared = own[near.numbers], np.zeros(near.numbers.shape, np.int32)
    for column in own.T:
        shared += np.count_nonzero(theirs == column[:, None, None], axis=2)
    weights = (shared.ravel() / (near.k + 1)) ** 2
    links = csr_array(
        (weights, near.numbers.ravel(), near.k * np.arange(near.n + 1)), (near.n, near.n)
    )
    return (links + links.T).tocsr()


def between(graph: csr_array, groups: Indices) -> csr_array:
    """The weight of the links between each two groups."""
    members = _members(groups)
    return members.T @ (graph @ members)


def voted(graph: csr_array, groups: Indices, rounds: int) -> Indices:
    """Each point takes the group to which it has most links. A group may lose all its points."""
    for _ in range(rounds):
        members = _members(groups)
        votes = graph @ members + 1e-3 * members
        rows = np.arange(len(groups)).repeat(np.diff(votes.indptr))
        groups = votes.indices[best_of_each(rows, votes.data)].astype(np.int64)
    return groups


def pieces(graph: csr_array, least_size: float) -> Indices:
    """In rounds, every group that is too small joins the one to which it is most firmly linked."""
    groups = np.arange(graph.shape[0])
    for number in range(MOST_ROUNDS):
        links = between(graph, groups).tocoo()
        volumes, sizes = links.sum(axis=1), np.bincount(groups)
        pairs = np.column_stack([links.row, links.col]).astype(np.int64)
        wanted = (links.row != links.col) & (sizes[links.row] < least_size)
        wanted &= links.data > LEAST_LINK * volumes[links.row]
        if not wanted.any():
            break
        pairs, firmness = (
            pairs[wanted],
            (links.data / np.sqrt(volumes[links.row] * volumes[links.col]))[wanted],
        )
        groups = components(pairs[best_of_each(pairs[:, 0], firmness)], len(sizes))[groups]
        if number:
            groups = np.unique(voted(graph, groups, 2), return_inverse=True)[1]
    return groups


def _members(groups: Indices) -> csr_array:
    return csr_array((np.ones(len(groups)), groups, np.arange(len(groups) + 1)))
