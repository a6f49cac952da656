"""Changes to JSON: a checkpoint's header, and the metadata of both formats."""

import copy
import json

import xnnq

_WORDS = (
    *map(str, xnnq.DType),
    *("F32", "F16", "BF16", "F64", "I8", "U8", "I16", "I32", "I64", "U64", "BOOL", "C64"),
    *("F8_E4M3", "F8_E5M2", "F8_E8M0", "F4", "F6_E2M3", "", "\ud800", "\0", "-1", "9" * 5000),
    *("scale", "zero_point", "axis", "block_size", "packing", "num_nonbatch_dims", "base", "self"),
)
_NESTED = "stands for lists that are nested too deeply for json.dumps"


def mutate_document(dice, document):
    """The encoded document, with one value replaced, removed, renamed or added."""
    root = [copy.deepcopy(document)]
    places = list(_places(root))
    owner, key = dice.choice(places)
    other_owner, other_key = dice.choice(places)
    old, edit = owner[key], dice.random()
    words = [name for _, name in places if isinstance(name, str)] + list(_WORDS)
    if edit < 0.1 and owner is not root:
        del owner[key]
    elif edit < 0.2 and isinstance(owner, dict):
        owner[dice.choice(words)] = owner.pop(key) if dice.chance(0.5) else dice.integer()
    elif edit < 0.3:
        owner[key] = copy.deepcopy(other_owner[other_key])
    elif edit < 0.8 and isinstance(old, int):
        owner[key] = dice.pick(*[dice.integer(old)] * 4, 2**32, 2**62, 2**63, 2**64 - 1, 10**400)
    elif edit < 0.8 and isinstance(old, str):
        owner[key] = dice.choice(words)
    elif edit < 0.8 and isinstance(old, list) and all(type(item) is int for item in old):
        owner[key] = dice.edited(old)
    else:
        owner[key] = dice.pick(None, True, dice.real(), 1, [], {}, [old], {"": old}, "1", _NESTED)
    return json.dumps(root[0]).replace(f'"{_NESTED}"', "[" * 20_000 + "]" * 20_000).encode()


def _places(owner):
    for key in owner if isinstance(owner, dict) else range(len(owner)):
        yield owner, key
        if isinstance(owner[key], dict | list):
            yield from _places(owner[key])
