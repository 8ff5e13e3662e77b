"""Features as standardised numbers and indicators, with nothing missing."""

from typing import NamedTuple, Self

import numpy as np

from valuekm.core.arrays import Bools, Floats, Ints

#: In place of a level: the column is the number itself, or says whether the feature is missing.
NUMBER, ABSENT = -1, -2


class Encoding(NamedTuple):
    """The columns that a model sees: numbers, then levels, then which features are missing.

    It is four arrays, and no scikit-learn transformer, so that a model file can hold it.
    """

    #: For each column, its feature, and the level that it indicates or NUMBER or ABSENT.
    feature: Ints
    level: Ints
    #: What takes each column back to its feature's unit: 0 and 1 for an indicator.
    centre: Floats
    scale: Floats

    @property
    def numeric(self) -> Bools:
        return np.asarray(self.level == NUMBER)

    def apply(self, x: Floats) -> Floats:
        """A missing number is taken as the mean. A level not seen in training has no indicator."""
        z, x = np.empty((len(x), len(self.feature)), order="F"), np.asfortranarray(x)
        for column, (feature, level, centre, scale) in enumerate(zip(*self, strict=True)):
            values = x[:, feature]
            if level == NUMBER:
                z[:, column] = np.where(np.isnan(values), 0, (values - centre) / scale)
            else:
                z[:, column] = np.isnan(values) if level == ABSENT else values == level
        return z


class Encoded(NamedTuple):
    """Some subjects' columns, and the encoding that was learned from them."""

    encoding: Encoding
    z: Floats

    @classmethod
    def of(cls, x: Floats, levels: tuple[int, ...]) -> Self:
        """`x` and `levels` are as in `Trial`."""
        x = np.asfortranarray(x)
        numbers, indicators, gaps = [], [], []
        for feature, values in enumerate(x.T):
            known = values[~np.isnan(values)]
            if levels[feature]:
                seen = np.flatnonzero(np.bincount(known.astype(np.intp)))
                indicators += [(feature, level, 0.0, 1.0) for level in seen]
            elif len(known) and known.min() < known.max():
                numbers.append((feature, NUMBER, known.mean(), known.std() or 1.0))
            if 0 < len(known) < len(values):
                gaps.append((feature, ABSENT, 0.0, 1.0))
        # A column that never varies leaves every model constant.
        columns = [*numbers, *indicators, *gaps] or [(0, ABSENT, 0.0, 1.0)]
        encoding = Encoding(*map(np.array, zip(*columns, strict=True)))
        return cls(encoding, encoding.apply(x))

    def straight(self) -> Floats:
        """Centred columns for linear fits."""
        return np.asarray(self.z - self.z.mean(axis=0))

    def with_hinges(self) -> Floats:
        """Centred columns for additive fits: each one as it is, and each number's fold and step."""
        numeric = self.encoding.numeric
        numbers = self.z[:, numeric].clip(-4, 4)
        columns = np.hstack([numbers, self.z[:, ~numeric], np.abs(numbers), (numbers > 0) / 2])
        columns -= columns.mean(axis=0)
        return columns
