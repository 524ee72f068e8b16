"""Joins the parts of a fine clustering, as the statements about pairs and the graph suggest."""

import numpy as np
from scipy import sparse

from dclk.estimators.constrained.search.cloud import Cloud, Ints, means, members, squared_distances

_MUST = 3.0  # what a must-link between two parts adds to the log odds of merging them
_CANNOT = 4.0
_DISTANT = 1e-3  # the contact that counts for two parts at a usual distance, which share no edge


class Parts:
    def __init__(self, cloud: Cloud, labels: Ints) -> None:
        self.labels = labels
        self.count = int(labels.max()) + 1
        self.members = members(labels, self.count)
        contact = (self.members @ cloud.edges @ self.members.T).toarray().astype(np.float64)
        self.volumes = contact.sum(1)
        centres = means(cloud.points, labels, self.count)
        squares = squared_distances(centres, centres).astype(np.float64) + 1e-12
        np.fill_diagonal(squares, np.inf)
        nearness = (np.median(squares.min(1)) / squares).clip(max=1) ** 2
        self.contact = contact + _DISTANT * nearness * np.minimum.outer(self.volumes, self.volumes)

    def merge(self, links: sparse.csr_array, k: int) -> Ints:
        """Each point's cluster, once the likeliest merges have left k.

        `links` is (points, points), positive for a must-link and negative for a cannot-link.
        """
        contact = self.contact.copy()
        volumes = self.volumes.copy()
        votes = _MUST * links.maximum(0) + _CANNOT * links.minimum(0)
        votes = (self.members @ votes @ self.members.T).toarray()
        gains = np.log(contact / np.minimum.outer(volumes, volumes) + 1e-300) + votes
        np.fill_diagonal(gains, -np.inf)
        partners = gains.argmax(1)  # each part's likeliest
        parts = np.arange(self.count)
        cluster_of = parts.copy()
        for _ in range(self.count - k):
            best = int(gains[parts, partners].argmax())
            kept, gone = sorted((best, int(partners[best])))
            for sums in (contact, votes):
                sums[kept] += sums[gone]
                sums[:, kept] += sums[:, gone]
            volumes[kept] += volumes[gone]
            cluster_of[cluster_of == gone] = kept
            own = np.log(contact[kept] / np.minimum(volumes, volumes[kept]) + 1e-300) + votes[kept]
            own[cluster_of != parts] = own[kept] = -np.inf
            stale = (partners == kept) | (partners == gone) | (own > gains[parts, partners])
            stale &= cluster_of == parts
            gains[gone] = gains[:, gone] = -np.inf
            gains[kept] = gains[:, kept] = own
            stale[kept] = True
            partners[stale] = gains[stale].argmax(1)
        return np.unique(cluster_of, return_inverse=True)[1][self.labels]
