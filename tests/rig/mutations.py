"""Seeded damage to bytes and to JSON."""

import copy

ODD_VALUES = [
    *(None, True, 0, -1, 2**53, 2**64, 10**400, 1e-320, 1e308, float("nan"), 0.5),
    *("", " ", "\0", "\ud800", "\x1b[2J", "../../x", "#", "é" * 1500, "0" * 64, "=="),
    *([], {}, [[]], [None] * 300, {"": {}}),
]


def damaged_bytes(content, dice, spots=None):
    """`spots` are the offsets most worth hitting."""
    content = bytearray(content)
    for _ in range(dice.choice([1, 1, 2, 8])):
        at = dice.choice(spots) if spots else dice.randrange(len(content) or 1)
        filler = dice.choice([dice.randbytes(4), b"\xff" * 4, bytes(4)])[: dice.randint(1, 4)]
        content[at : at + dice.choice([len(filler)] * 6 + [0, 50])] = filler
    return bytes(content)


def damaged_json(document, dice):
    """One value somewhere in it is replaced or removed."""
    holder = document = copy.deepcopy(document)
    while True:
        key = dice.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
        if not (isinstance(holder[key], dict | list) and holder[key] and dice.random() < 0.85):
            break
        holder = holder[key]
    if dice.random() < 0.15:
        del holder[key]
    else:
        holder[key] = dice.choice(ODD_VALUES)
    return document
