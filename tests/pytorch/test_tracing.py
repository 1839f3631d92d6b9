"""Code on which a plain FX trace goes wrong. A block must give what its own forward() gives."""

import copy

import pytest

torch = pytest.importorskip("torch")

from torch import nn
from torch_checks import WIDTH, error

import kernelselect.torch as kt


class State:
    length = 1

    def keep(self, x, seen):
        seen[0] = x
        return x


class Child(nn.Module):
    """Its side effects keep it out of its parent's trace."""

    def __init__(self):
        super().__init__()
        self.calls = 0

    def forward(self, x, state=None, seen=None):
        self.calls += 1
        if state is not None:
            state.length += 1
        if seen is not None:
            seen[0] = x
        return x


class Base(nn.Module):
    def __init__(self):
        super().__init__()
        self.child, self.linear, self.act = Child(), nn.Linear(WIDTH, WIDTH), nn.ReLU()


class ReadsBeforeAChange(Base):
    def forward(self, x, state):
        length = state.length
        return length * (x + self.linear(self.child(x, state)))


class ReadsBeforeAReshape(Base):
    def forward(self, x, state):
        y = x + self.linear(x)
        axes = y.ndim
        return y.unsqueeze_(0) * axes


class ReadsWhatItsChildWrote(Base):
    def forward(self, x, state):
        return (x + self.linear(self.child(x))) * self.child.calls


class LendsAList(Base):
    def forward(self, x, state):
        seen = [x]
        return self.child(x + self.linear(x), None, seen) * seen[0]


class LendsADict(Base):
    def forward(self, x, state):
        seen = {0: x}
        return self.child(x + self.linear(x), seen=seen) * seen[0]


class LendsAListToAMethod(Base):
    def forward(self, x, state):
        seen = [x]
        return state.keep(x + self.linear(x), seen) * seen[0]


class HidesAChild(Base):
    def act(self, x):
        return x.tanh()

    def forward(self, x, state):
        return x + self.linear(self.act(x))


class AlternatesSigns(Base):
    def forward(self, x, state):
        return (-1.0) ** x.round() * (x + self.linear(x))


@pytest.mark.parametrize(
    ("kind", "is_fused"),
    [
        (ReadsBeforeAChange, True),
        (ReadsBeforeAReshape, True),
        (ReadsWhatItsChildWrote, False),
        (LendsAList, False),
        (LendsADict, False),
        (LendsAListToAMethod, False),
        (HidesAChild, True),
        (AlternatesSigns, True),
    ],
)
@torch.no_grad()
def test_a_block_gives_what_its_code_gives(kind, is_fused):
    stock, x = kind().eval(), torch.randn(8, WIDTH)
    fast = kt.accelerate(copy.deepcopy(stock))
    assert error(*(each(x, State()) for each in (fast, stock))) < 1e-5
    assert ("" in kt.report(fast).changed) == is_fused
