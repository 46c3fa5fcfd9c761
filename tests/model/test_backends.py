import numpy as np
import pandas as pd

from knnlab.features.dataset import Features
from knnlab.features.encoding import Encoder, Number
from knnlab.model.backends.reranked import RerankedModel, _context
from knnlab.model.rows import Rows


def test_the_reranker_gets_gaps_filled_as_in_training_and_in_their_own_units():
    features = Features(pd.DataFrame({"x": [1.0, np.nan]}), days=np.zeros(2))
    encoder = Encoder(columns=(Number(name="x", fill=7.0, centre=3.0, spread=2.0),))
    config = RerankedModel(
        name="reranked", k=1, weights="uniform", metric="euclidean", position=("x",)
    )
    context = _context(Rows(encoder, features, np.arange(2)), config)
    assert context.position.tolist() == [[1.0], [7.0]]
