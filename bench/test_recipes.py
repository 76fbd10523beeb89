"""Runs the side-by-side examples of docs/transformerlens.md, as they are written there."""

import re

import numpy as np
import pytest
from programs import ROOT

torch = pytest.importorskip("torch")
pytest.importorskip("transformer_lens")

PAGE = (ROOT / "docs" / "transformerlens.md").read_text()
SETUP, *RECIPES = re.split(r"^### ", PAGE.partition("## Side by side")[2].partition("\n## ")[0], flags=re.M)


def examples(section):
    return re.findall(r"```python\n(.*?)```", section, flags=re.S)


@pytest.fixture(scope="module")
def sides():
    """The variables of TransformerLens's side and of yatbox's."""
    shared, *own = examples(SETUP)
    variables = [{}, {}]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("YATBOX", str(ROOT / "bin" / "yatbox"))
        for code, scope in zip(own, variables, strict=True):
            exec(shared + code, scope)
    yield variables
    variables[1]["model"].close()


@pytest.mark.parametrize("recipe", RECIPES, ids=lambda recipe: recipe.partition("\n")[0])
def test_both_sides_agree(sides, recipe):
    results = []
    for code, scope in zip(examples(recipe), map(dict, sides), strict=True):
        exec(code, scope)
        results.append(torch.as_tensor(scope["result"]).detach().numpy())
    theirs, ours = results
    assert ours.shape == theirs.shape and len(examples(recipe)[1].splitlines()) <= 10
    print(f"\n{ours.size} numbers of up to {np.abs(ours).max():.3g} differ by {np.abs(ours - theirs).max():.1e}")
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-3)
