"""How often does `knnlab compare` call an equally good run worse, and does it see real gaps?

    python benchmarks/noise.py [--sweeps 1000]

Each simulated sweep has 60 runs on shared validation rows. The exit status is 1 if any run of
60 equally good ones is called worse in more sweeps than the stated risk allows.
"""

import argparse
import sys
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from recipe import print_table

from knnlab.evaluation.metrics import LabelledPredictions
from knnlab.evaluation.paired import RISK, PairedTest

RUNS = 60


@dataclass(frozen=True)
class Scene:
    name: str
    draws: int
    accuracy: float
    alike: float  # the correlation of two runs' luck on a row
    copies: int = 1  # rows in a group
    classes: int = 4
    objective: str = "accuracy"


SCENES = (
    Scene("100 rows, independent errors", 100, 0.8, 0),
    Scene("900 rows, independent errors", 900, 0.8, 0),
    Scene("900 rows, shared errors (like dating)", 900, 0.95, 0.9),
    Scene("300 groups of 5 equal rows", 300, 0.8, 0.5, copies=5),
    Scene("MAP@3, 5,000 rows", 5000, 0.45, 0.9, objective="map_at_3"),
    Scene("Balanced accuracy, 200 classes", 900, 0.6, 0.5, 1, 200, "balanced_accuracy"),
    Scene("Macro F1, 200 classes", 900, 0.6, 0.5, 1, 200, "f1_macro"),
)


def simulate_sweep(
    scene: Scene, random: np.random.Generator, gap: float = 0
) -> list[LabelledPredictions]:
    """The last run's true accuracy lies `gap` below that of the others."""
    true = (random.random(scene.draws) ** 2 * scene.classes).astype(np.int16)
    luck = np.sqrt(scene.alike) * random.standard_normal(scene.draws)
    luck = luck + np.sqrt(1 - scene.alike) * random.standard_normal((RUNS, scene.draws))
    accuracies = [scene.accuracy] * (RUNS - 1) + [scene.accuracy - gap]
    bars = np.array([NormalDist().inv_cdf(accuracy) for accuracy in accuracies])
    place = np.ceil(2 * (luck - bars[:, None])).clip(0, 3).astype(np.int16)  # of the true class
    tops = (true[:, None] + np.arange(3, dtype=np.int16) - place[..., None]) % scene.classes
    groups = np.arange(scene.draws).repeat(scene.copies)
    return [LabelledPredictions(true[groups], top[groups], groups) for top in tops]


def best_first(runs: list[LabelledPredictions], objective: str) -> list[LabelledPredictions]:
    return sorted(runs, key=lambda run: -run.score(objective))


def false_alarms(scene: Scene, sweeps: int) -> dict[str, float]:
    """Shares of runs, and of sweeps with any run, called worse among equally good runs."""
    random, corrected, plain = np.random.default_rng(0), [], []
    for _ in range(sweeps):
        best, *rivals = best_first(simulate_sweep(scene, random), scene.objective)
        test = PairedTest([best], scene.objective)
        corrected.append(sum(v.word == "worse" for v in test.verdicts([r] for r in rivals)))
        plain.append(sum(2 * test.p_value([rival]) <= RISK for rival in rivals))  # two-sided
    return {
        "per run": float(np.mean(corrected)) / RUNS,
        "any of 60": float(np.mean(np.array(corrected) > 0)),
        "uncorrected, per run": float(np.mean(plain)) / RUNS,
        "uncorrected, any of 60": float(np.mean(np.array(plain) > 0)),
    }


def detection(scene: Scene, gap: float, sweeps: int) -> float:
    """The share of sweeps in which the one truly worse run is called worse."""
    random, found = np.random.default_rng(0), 0
    for _ in range(sweeps):
        *good, bad = simulate_sweep(scene, random, gap)
        best, *rivals = best_first(good, scene.objective)
        verdicts = PairedTest([best], scene.objective).verdicts([r] for r in (*rivals, bad))
        found += verdicts[-1].word == "worse"
    return found / sweeps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sweeps", type=int, default=1000)
    sweeps = parser.parse_args().sweeps
    rates = {scene.name: false_alarms(scene, sweeps) for scene in SCENES}
    print_table(
        ["Equally good runs called worse", *rates[SCENES[0].name]],
        [[name, *(f"{rate:.2%}" for rate in row.values())] for name, row in rates.items()],
    )
    gaps, dating = (0.01, 0.02, 0.03, 0.05), SCENES[2]
    print_table(
        ["True gap in accuracy", *map(str, gaps)],
        [[dating.name, *(f"{detection(dating, gap, sweeps):.0%}" for gap in gaps)]],
    )
    sys.exit(any(row["any of 60"] > RISK for row in rates.values()))


if __name__ == "__main__":
    main()
