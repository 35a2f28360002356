import pytest
from pydantic import ValidationError

from vit.params import Params


def test_replace_changes_only_what_it_names():
    params = Params(dim=64, heads=8, lr=0.1)
    assert params.replace(depth=3) == Params(dim=64, heads=8, lr=0.1, depth=3)
    assert params == Params(dim=64, heads=8, lr=0.1)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"dept": 3}, "dept\n  Extra inputs are not permitted"),
        ({"depth": 0}, "depth\n  Input should be greater than or equal to 1"),
        ({"drop_type": "erase"}, "drop_type\n  Input should be 'none'"),
        ({"lr": float("inf")}, "lr\n  Input should be a finite number"),
        ({"heads": 5}, r"heads \(5\) must divide dim \(64\)"),
    ],
)
def test_replace_checks_names_values_and_how_they_combine(changes, message):
    with pytest.raises(ValidationError, match=message):
        Params(dim=64).replace(**changes)
