"""Fitted models of uplift, and their state as arrays of numbers, which is what a file holds."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from valuekm.core.arrays import Floats, Ints
from valuekm.core.threads import one_thread
from valuekm.targeting.auto import AutoRegressor
from valuekm.targeting.encoding import Encoding

Arrays = Mapping[str, NDArray[Any]]


class Trees(NamedTuple):
    """The mean of some regression trees. A node's children come after it, and a leaf's are −1."""

    roots: Ints
    children: Ints
    column: Ints
    cut: Floats
    value: Floats

    @classmethod
    def of(cls, fitted: Any) -> Self:
        """From scikit-learn's tree or forest. Those can only be stored as pickles."""
        trees = [each.tree_ for each in getattr(fitted, "estimators_", [fitted])]
        roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
        parts = []
        for root, tree in zip(roots, trees, strict=True):
            children = np.column_stack([tree.children_left, tree.children_right])
            children = np.where(children < 0, -1, children + root)
            parts.append((children, tree.feature, tree.threshold, tree.value[:, :, 0]))
        return cls(roots, *map(np.concatenate, zip(*parts, strict=True)))

    def leaves(self, z: Floats, root: int) -> Ints:
        """Each row's leaf in one tree."""
        leaf, pending = np.empty(len(z), np.intp), [(root, np.arange(len(z)))]
        while pending:
            node, rows = pending.pop()
            left, right = self.children[node]
            if left < 0:
                leaf[rows] = node
            elif len(rows):  # the cuts were chosen among single-precision values
                low = z[rows, self.column[node]].astype(np.float32) <= self.cut[node]
                pending += [(left, rows[low]), (right, rows[~low])]
        return leaf

    def predict(self, z: Floats) -> Floats:
        return np.asarray(sum(self.value[self.leaves(z, r)] for r in self.roots) / len(self.roots))

    def to_arrays(self) -> Arrays:
        return self._asdict()

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        trees = cls(**arrays)
        nodes, inner = np.arange(len(trees.children))[:, None], trees.children[:, 0] >= 0
        if ((trees.children <= nodes) | (trees.children >= len(nodes)))[inner].any():
            raise ValueError("These nodes are no trees.")
        return trees


#: The parts that a file can hold, by the name under which it holds them.
_STORED: dict[str, Any] = {"auto": AutoRegressor, "trees": Trees}


@dataclass(frozen=True, eq=False)
class Model:
    """Fitted regressors, with the scaling and filling that were learned beside them."""

    encoding: Encoding
    #: What the columns that the parts predict are, side by side: each treated arm's uplift, or
    #: each arm's outcome.
    target: Literal["uplift", "outcome"]
    parts: tuple[Any, ...]
    #: Beside parts that give only uplift, a regressor of the control's outcome, once it is wanted.
    control: Any = None

    def uplift(self, x: Floats) -> Floats:
        """A column per treated arm."""
        uplift = self._predict(self.parts, x)
        if self.target == "outcome":
            uplift = uplift[:, 1:] - uplift[:, :1]
        # Equal means can differ by rounding error, and a tie must stay a tie.
        return np.where(np.abs(uplift) < 1e-12, 0.0, uplift)

    def outcomes(self, x: Floats) -> Floats:
        """A column per arm, the control first, in which larger is better."""
        if self.target == "outcome":
            return self._predict(self.parts, x)
        control = self._predict((self.control,), x)
        return np.hstack([control, control + self.uplift(x)])

    def _predict(self, parts: tuple[Any, ...], x: Floats) -> Floats:
        z = self.encoding.apply(x)
        with one_thread():
            return np.column_stack([np.asarray(part.predict(z), float) for part in parts])

    @property
    def storable(self) -> bool:
        """Whether it is made of numbers alone: no subjects' rows, and no one else's code."""
        return all(type(part) in _STORED.values() for part in self.parts)

    def to_arrays(self) -> tuple[dict[str, Any], Arrays]:
        """What it is made of, as plain data, and the arrays of each piece."""
        pieces = [*self.parts, *([] if self.control is None else [self.control])]
        names = {kind: name for name, kind in _STORED.items()}
        arrays = {f"encoding/{name}": array for name, array in self.encoding._asdict().items()}
        for place, piece in enumerate(pieces):
            arrays |= {f"{place}/{name}": array for name, array in piece.to_arrays().items()}
        layout = {"target": self.target, "pieces": [names[type(piece)] for piece in pieces]}
        return layout | {"parts": len(self.parts)}, arrays

    @classmethod
    def from_arrays(cls, layout: Mapping[str, Any], arrays: Arrays) -> Self:
        def under(folder: object) -> Arrays:
            start = f"{folder}/"
            return {k.removeprefix(start): v for k, v in arrays.items() if k.startswith(start)}

        pieces = [_STORED[name].from_arrays(under(i)) for i, name in enumerate(layout["pieces"])]
        parts, control = pieces[: layout["parts"]], pieces[layout["parts"] :]
        return cls(Encoding(**under("encoding")), layout["target"], tuple(parts), *control)
