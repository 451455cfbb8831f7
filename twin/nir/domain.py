"""Whether a spectrum is like those of a calibration: Hotelling's T² within their principal components, and Q off them.

The limits come from spectra that the components had not seen. The textbook ones flag many ordinary new spectra, since
a small calibration fits its own far better.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.decomposition import PCA

from fermtwin.twin.nir.folds import Folds
from fermtwin.twin.nir.spectra import Indices
from fermtwin.twin.units import Array

EXPLAINED, MOST_COMPONENTS = 0.999, 10
MARGIN = 2.0  # over the calibration's most unusual
GROSS, MOST_DROPPED = 30.0, 0.05  # times the ninth decile; of the rows


@dataclass(frozen=True)
class Domain:
    pca: PCA

    @classmethod
    def of(cls, values: Array, components: int | None = None) -> Self:
        if components is None:
            most = max(min(MOST_COMPONENTS, len(values) // 5, values.shape[1] - 1), 1)
            explained = PCA(most, random_state=0).fit(values).explained_variance_ratio_.cumsum()
            components = min(int(np.searchsorted(explained, EXPLAINED)) + 1, most)
        return cls(
            PCA(components, svd_solver="full" if min(values.shape) < 500 else "arpack", random_state=0).fit(values)
        )

    def distances(self, values: Array) -> Array:
        """(spectra, 2): T² and Q."""
        scores, variances = self.pca.transform(values), self.pca.explained_variance_
        floor = 1e-12 * variances[0] + 1e-300  # under which rounding is all that is left
        off = ((values - self.pca.inverse_transform(scores)) ** 2).sum(axis=1)
        return np.column_stack([(scores**2 / np.maximum(variances, floor)).sum(axis=1), np.maximum(off, floor)])

    def unseen_distances(self, values: Array, splits: Folds) -> Array:
        found = np.zeros((len(values), 2))
        for train, test in splits:
            found[test] = self.of(values[train], self.pca.n_components_).distances(values[test])
        return found


def gross_outliers(values: Array, splits: Folds) -> Indices:
    """Spectra such as a bubble's or an empty cell's. It looks at no reference, so it cannot flatter a score."""
    distances = Domain.of(values).unseen_distances(values, splits)
    excess = (distances / np.quantile(distances, 0.9, axis=0)).max(axis=1)
    worst = np.argsort(-excess)[: max(int(MOST_DROPPED * len(values)), 1)]
    return np.sort(worst[excess[worst] > GROSS])
