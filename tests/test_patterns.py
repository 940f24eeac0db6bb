"""Before Python 3.11.5, a possessive repeat goes on from wherever its last, failed try had got to.

Debian 12 has such a Python. An atomic group, as in `(?>ab)*+`, goes back to where that try began.
"""

import importlib
import pkgutil
import re
from re import _constants as codes
from re import _parser as parser

import memoryd

SAFE = codes.ATOMIC_GROUP, codes.LITERAL, codes.NOT_LITERAL, codes.IN, codes.ANY


def is_affected(part):
    match part:
        case codes.POSSESSIVE_REPEAT, (_, _, body) if len(body) > 1 or body[0][0] not in SAFE:
            return True
    return isinstance(part, tuple | list | parser.SubPattern) and any(map(is_affected, part))


def test_every_group_with_a_possessive_repeat_is_atomic():
    found = pkgutil.walk_packages(memoryd.__path__, "memoryd.")
    # onnxruntime has no build for the newest Python.
    names = [each.name for each in found if not each.name.endswith(("__main__", ".onnx"))]
    values = (e for name in names for e in vars(importlib.import_module(name)).values())
    patterns = [each for each in values if isinstance(each, re.Pattern)]
    assert len(patterns) > 50 and is_affected(parser.parse("x|(y(?:ab?c)*+)"))
    assert [e for e in patterns if is_affected(parser.parse(e.pattern, e.flags))] == []
