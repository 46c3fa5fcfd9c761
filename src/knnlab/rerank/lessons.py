"""Which network learns what from the rehearsals."""

import numpy as np
from threadpoolctl import threadpool_limits

from knnlab.rerank.crowd import Crowd
from knnlab.rerank.cuts import Rehearsal
from knnlab.rerank.network import ABSENT, Network
from knnlab.rerank.training import Examples, train_network

TRAINED_ROUNDS = 2
THINNINGS = (4, 16)  # batches this many times sparser than the training rows are rehearsed too


def learn_networks(
    rehearsals: list[Rehearsal], epochs: int, rng: np.random.Generator
) -> list[Network]:
    """Return the network that scores rows alone, then one for each round of batch mode."""
    with threadpool_limits(1, user_api="blas"):
        networks = [train_network([_alone(part) for part in rehearsals], epochs, rng)]
        batches = rehearsals + [
            part.take(rng.permutation(len(part.codes))[::step])
            for part in rehearsals
            for step in THINNINGS
        ]
        scores = alone = [_scores(networks[0], _alone(part)) for part in batches]
        for _ in range(TRAINED_ROUNDS):
            parts = list(map(_in_batch, batches, alone, scores))
            networks.append(train_network(parts, -(-epochs // 2), rng))
            scores = [_scores(networks[-1], part) for part in parts]
    return networks


def _alone(part: Rehearsal) -> Examples:
    present = (part.codes >= 0).astype(np.float32)
    return Examples(part.features, ABSENT * (1 - present), present, part.right)


def _in_batch(part: Rehearsal, alone: np.ndarray, scores: np.ndarray) -> Examples:
    crowd = Crowd.gather(part.profiles, part.context, part.codes, scores)
    features, trust = crowd.describe(part.context, part.codes, alone, scores)
    return Examples(features, alone, trust, part.right)


def _scores(network: Network, part: Examples) -> np.ndarray:
    return part.base + part.gate * network.score(part.features)
