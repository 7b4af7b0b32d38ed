import numpy as np
import pytest

from flipbound.data.arrays import read_memory
from flipbound.data.roles import ROLES
from flipbound.errors import InputError


def lists(data):
    return {role: column.tolist() for role, column in data.roles.items()}


def test_files_and_memory_give_the_same_roles(read):
    content = "x;w;f;g;y\n1;0,5;yes;p;a\n2;9;no;q;c\n3;2;0;7;b\n"
    from_file = read(content, weight="w", flippable="f", groups="g", classes=("a", "b"))
    given = {"weight": [0.5, 2], "flippable": [True, False], "groups": ["p", 7]}
    from_memory = read_memory(np.eye(2), ["a", "b"], np.empty((0, 2)), None, **given)
    assert lists(from_file) == lists(from_memory) == given | {"groups": ["p", "7"]}
    assert from_file.feature_names == ("x",)


def test_a_role_may_be_for_targets(read, monkeypatch):
    monkeypatch.setitem(ROLES, "groups", ROLES["groups"]._replace(per_target=True))
    data = read("x,y\n1,a\n2,b\n", "x,g,y\n3,p,a\n4,q,a\n", groups="g", limit=1)
    assert lists(data) == {"groups": ["p"]}
    assert not any("Ignored" in note for note in data.notes)
    assert lists(read_memory(np.eye(2), [0, 1], np.ones((1, 2)), 1, groups=["p"])) == {"groups": ["p"]}


def test_a_bad_cell_is_named(read):
    with pytest.raises(InputError, match=r"line 3, column 'w': -1\.0 is no weight"):
        read("x,w,y\n1,1,a\n2,-1,b\n", weight="w")
    with pytest.raises(InputError, match="flippable, row 1: 'maybe' does not say"):
        read_memory(np.eye(2), [0, 1], np.empty((0, 2)), None, flippable=["yes", "maybe"])
