"""Stage 3: choose the test rows and the validation folds."""

from dataclasses import replace

from knnlab.features.dataset import Dataset
from knnlab.settings import SplitConfig
from knnlab.splitting.audit.giveaways import find_giveaways
from knnlab.splitting.leaks import refuse_renamed_label
from knnlab.splitting.splits import Split, make_split


def split(data: Dataset, config: SplitConfig) -> Split:
    """Return the positions of the training and test rows, and each training row's fold."""
    rows = make_split(data, config)
    refuse_renamed_label(data)
    return replace(rows, giveaways=find_giveaways(data, rows))
