import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from knnlab.data.format import FileFormat
from knnlab.data.infer.kinds import infer_kind

RNG = np.random.default_rng(0)


def words(count, letters="abcdefghijklmnop", length=6):
    return ["".join(RNG.choice(list(letters), length)) for _ in range(count)]


def phrases(rows, length, letters="abcdefghijklmnop"):
    return [" ".join(row) for row in RNG.choice(words(200, letters), (rows, length))]


CASES = {
    "prose": ("notes", phrases(300, 12), "text"),
    "prose under an owner's name": ("case", phrases(300, 12), "text"),
    "titles": ("Name", phrases(300, 2), "text"),
    "subject lines": ("subject", phrases(300, 3), "text"),
    "cyrillic": ("заголовок", phrases(300, 3, "абвгдежзик"), "text"),
    "chinese": ("评论", words(300, "的一是不了人我在有他这中大来上"), "text"),
    "thai": ("x", words(300, "กขคงจฉชซญด", 25), "text"),
    "many names": ("authors", RNG.choice(phrases(600, 2), 750), "text"),
    "fewer names": ("authors", RNG.choice(phrases(400, 2), 1000), "text"),
    "many single words": ("tag", RNG.choice(words(600), 750), "text"),
    "common names": ("state", RNG.choice(phrases(50, 2), 1000), "category"),
    "a few sentences": ("answer", RNG.choice(phrases(5, 9), 300), "category"),
    "uuids": ("x", [str(uuid.UUID(bytes=RNG.bytes(16))) for _ in range(300)], "identifier"),
    "random letters": ("x", words(300, length=10), "identifier"),
    "numbered": ("x", [f"Sales order no {n}" for n in range(300)], "identifier"),
    "numbered, repeating": ("x", [f"Patient {n % 200}" for n in range(300)], "identifier"),
    "time stamps": (
        "x",
        pd.date_range("2020", periods=300, freq="31h").strftime("%a %b %d %X +0000 %Y"),
        "identifier",
    ),
    "prose among placeholders": ("x", [*phrases(100, 12), *["ok"] * 300], "text"),
    "tags": ("x", [text.replace(" ", "|") for text in phrases(300, 3)], "text"),
    "postgresql's lists": ("x", [f"{{{n},2.5,-3}}" for n in range(30)], "vector"),
    "postcodes": (
        "x",
        [f"{w[:2]}{n} {n % 9}{w[3:5]}" for n, w in enumerate(words(300))],
        "identifier",
    ),
    "e-mail": ("x", RNG.choice([f"{w}@example.org" for w in words(600)], 750), "identifier"),
    "web pages": ("x", [f"https://example.org/{w}/{w}" for w in words(300)], "identifier"),
    "patients": ("patient name", phrases(300, 2), "identifier"),
    "embeddings": ("x", [str(row.tolist()) for row in RNG.normal(size=(30, 8))], "vector"),
    "numpy's lists": ("x", [str(row) for row in RNG.normal(size=(30, 20))], "vector"),
    "debts": ("x", [f"(1,{n:03}.50)" for n in range(30)], "identifier"),
    "ranges": ("x", ["[0, 10]", "[10, 20]"] * 20, "category"),
    "lists of any length": ("x", [str(list(range(n % 9 + 2))) for n in range(90)], "category"),
}


@pytest.mark.parametrize(("name", "cells", "kind"), CASES.values(), ids=CASES)
def test_kind(name, cells, kind):
    assert infer_kind(name, pa.array(list(map(str, cells))), FileFormat()).kind == kind
