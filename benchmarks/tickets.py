"""Simulated support tickets: a message, two columns of noise, and the team that solved it.

    python benchmarks/tickets.py ROWS FILE

With 600 rows, this writes data/samples/tickets-simulated.csv.
"""

import sys

import numpy as np
import pandas as pd

ITEMS = "kettle lamp blender headset desk monitor backpack router heater camera printer drill"
PROBLEMS = {
    "billing": "I was charged twice for the {}|the invoice for my {} shows the wrong price|"
    "my discount on the {} was never applied|the refund for the {} has not reached my card|"
    "why is there an extra fee on my {}|I need a receipt with tax for the {}",
    "delivery": "my {} still has not arrived|tracking for the {} stopped days ago|"
    "the courier left my {} at another door|the parcel with the {} went back to your depot|"
    "can the {} be sent to a new address|only half of the box with my {} came",
    "repairs": "the {} will not switch on|my {} makes a loud rattling noise|"
    "a part of the {} snapped off|the {} gets hot and smells burnt|"
    "my {} stopped working after a week|the cable of the {} is frayed",
    "accounts": "I cannot log in to see my {}|the password reset fails when I order a {}|"
    "please delete my profile and the {} in my basket|someone ordered a {} under my name|"
    "change the e-mail on my {} order|my login was locked while buying a {}",
}
OPENINGS = "|Hello,|Hi there,|Good morning,|Urgent:|Second time asking:|Dear team,|Sorry, but"
REMARKS = (
    "Thanks.|Please call me.|It was a gift.|I am away until Friday.|This is very annoying.|"
    "Any news?|I have bought from you for years.|My neighbour had this too.|Photos attached.|"
    "I need it for work.|Reply by e-mail only.|What happens next?|I waited an hour on the phone."
)
NOISE = 0.1  # the share of tickets that end with another team than their words suggest


def tickets(rows: int, seed: int = 0) -> pd.DataFrame:
    rng, teams = np.random.default_rng(seed), list(PROBLEMS)

    def draw(choices: list[str]) -> np.ndarray:
        return np.array(choices, object)[rng.integers(len(choices), size=rows)]

    topic = draw(teams)
    problems = {team: draw(PROBLEMS[team].split("|")) for team in teams}
    openings, items = draw(OPENINGS.split("|")), draw(ITEMS.split())
    remarks, orders = draw(REMARKS.split("|")), rng.integers(10_000, 100_000, rows)
    messages = [
        f"{openings[row]} {problems[team][row].format(items[row])} (order {orders[row]}). "
        f"{remarks[row]}".strip()
        for row, team in enumerate(topic)
    ]
    return pd.DataFrame(
        {
            "ticket_id": [f"T-{number:06}" for number in range(1, rows + 1)],
            "message": [text[0].upper() + text[1:] for text in messages],
            "channel": draw(["chat", "e-mail", "form"]),
            "months_as_customer": rng.integers(0, 60, rows),
            "team": np.where(rng.random(rows) < NOISE, draw(teams), topic),
        }
    )


if __name__ == "__main__":
    tickets(int(sys.argv[1])).to_csv(sys.argv[2], index=False)
