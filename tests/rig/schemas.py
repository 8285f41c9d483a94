import json
from pathlib import Path

import jsonschema

SCHEMAS = Path(__file__).parents[2] / "docs" / "schemas"


def check_against_schema(payloads, name):
    assert payloads
    for payload in payloads:
        jsonschema.validate(payload, json.loads((SCHEMAS / f"{name}.json").read_text()))
