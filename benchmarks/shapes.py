"""Seeded scenes in two or three dimensions, whose groups are plain to the eye and not Gaussian.

Each function takes a generator, and returns the rows of each group and any rows of background.
"""

import numpy as np
from scipy.spatial import KDTree
from scipy.stats import special_ortho_group


def _size(rng, least, most):
    return int(np.exp(rng.uniform(np.log(least), np.log(most))))


def _path(rng, length, bend):
    """A smooth random curve, as 200 evenly spaced points."""
    turns = np.interp(np.linspace(0, 3, 200), range(4), rng.normal(0, bend, 4))
    angles = rng.uniform(0, 2 * np.pi) + turns.cumsum() / 200
    return np.c_[np.cos(angles), np.sin(angles)].cumsum(axis=0) * length / 200


def _skeleton(rng):
    """The middle line of a region: a point, a bar, a bent curve, a ring or a branching one."""
    match rng.integers(5):
        case 0:
            return np.zeros((1, 2)), rng.uniform(0.5, 1.3)
        case 1:
            return _path(rng, rng.uniform(1, 4), 0), rng.uniform(0.2, 0.7)
        case 2:
            return _path(rng, rng.uniform(4, 9), 5), rng.uniform(0.15, 0.45)
        case 3:
            angles = np.linspace(0, 2 * np.pi, 200)
            return np.c_[np.cos(angles), np.sin(angles)] * rng.uniform(1, 2, 2), 0.25
    trunk = _path(rng, rng.uniform(3, 6), 1.5)
    branches = [trunk[rng.integers(200)] + _path(rng, 2, 1) for _ in range(rng.integers(1, 4))]
    return np.vstack([trunk, *branches]), rng.uniform(0.15, 0.4)


def _region(rng, density):
    """Rows that fill the neighbourhood of a skeleton evenly."""
    line, width = _skeleton(rng)
    low, high = line.min(axis=0) - width, line.max(axis=0) + width
    rows = rng.uniform(low, high, (int(density * (high - low).prod()), 2))
    return rows[KDTree(line).query(rows)[0] < width]


def _packed(rng, parts, gap):
    """Each part slides in from afar, until it is a ``gap`` from those before it."""
    placed = [parts[0] - parts[0].mean(axis=0)]
    for part in parts[1:]:
        tree, direction = KDTree(np.vstack(placed)), rng.normal(size=part.shape[1])
        direction /= np.linalg.norm(direction)
        part = part - part.mean(axis=0) + 40 * direction
        for _ in range(60):
            moved = part - direction * max(tree.query(part)[0].min() - gap, 0)
            part = moved - moved.mean(axis=0) + np.abs(moved.mean(axis=0) @ direction) * direction
        placed.append(part)
    return placed


def _background(rng, parts, share):
    rows = np.vstack(parts)
    shape = int(share * len(rows)), rows.shape[1]
    return rng.uniform(rows.min(axis=0) - 0.3, rows.max(axis=0) + 0.3, shape)


def regions(rng, unevenness=0.1, noise=0):
    density = rng.uniform(60, 220)
    densities = density * np.exp(rng.normal(0, unevenness, rng.integers(2, 8)))
    gap = rng.uniform(2, 5) / densities.min() ** 0.5
    parts = _packed(rng, [_region(rng, own) for own in densities], gap)
    return parts, _background(rng, parts, noise)


def threads(rng):
    """Thin curves, from sparsely to densely drawn."""
    n, width, parts = _size(rng, 80, 600), rng.uniform(0.01, 0.08), []
    for _ in range(rng.integers(2, 6)):
        line = _path(rng, rng.uniform(4, 9), 4)
        places = np.linspace(0, 199, n) if rng.random() < 0.3 else rng.uniform(0, 199, n)
        rows = np.column_stack([np.interp(places, range(200), column) for column in line.T])
        parts.append(rows + rng.normal(0, width, rows.shape))
    return _packed(rng, parts, rng.uniform(0.5, 1.2)), ()


def rings(rng):
    n, width, parts = _size(rng, 200, 1500), rng.uniform(0.01, 0.12), []
    for radius in 1 + np.arange(rng.integers(2, 5)):
        angles = rng.uniform(0, 2 * np.pi, int(n * radius ** rng.uniform(0, 1)))
        radii = radius + rng.normal(0, width, (len(angles), 1))
        parts.append(radii * np.c_[np.cos(angles), np.sin(angles)])
    return parts, _background(rng, parts, rng.choice([0, 0.03]))


def spirals(rng):
    arms, n, parts = rng.integers(2, 5), _size(rng, 100, 900), []
    end, width = rng.uniform(7, 13), rng.uniform(0.01, 0.09) * 2 * np.pi / arms
    for arm in range(arms):
        t = np.sqrt(np.linspace(4, end**2, n) if n < 300 else rng.uniform(4, end**2, n))
        angles = t + 2 * np.pi * arm / arms
        rows = t[:, None] * np.c_[np.cos(angles), np.sin(angles)]
        parts.append(rows + rng.normal(0, width, rows.shape))
    return parts, ()


def crowded(rng):
    """Many round or long clouds with somewhat heavy tails, which overlap."""
    centres, apart, each = [np.zeros(2)], rng.uniform(3.3, 4.8), _size(rng, 80, 350)
    for _ in range(rng.integers(5, 20)):
        while True:
            new = centres[rng.integers(len(centres))] + rng.normal(0, apart, 2)
            if apart < np.linalg.norm(new - centres, axis=1).min() < 1.4 * apart:
                break
        centres.append(new)
    degrees, parts = rng.choice([5, 10, 100]), []
    for centre in centres:
        rows = rng.normal(size=(each, 2)) / np.sqrt(rng.chisquare(degrees, (each, 1)) / degrees)
        rotation = special_ortho_group.rvs(2, random_state=rng)
        parts.append(centre + rows * np.exp(rng.normal(-0.15, 0.25, 2)) @ rotation)
    return parts, ()


def unequal(rng):
    """Clouds and regions whose sizes and densities differ tenfold or more."""
    parts = []
    for _ in range(rng.integers(3, 7)):
        if rng.random() < 0.3:
            parts.append(_region(rng, rng.uniform(50, 200)))
        else:
            spread = np.exp(rng.normal(-1, 0.6) + rng.normal(0, 0.3, 2))
            parts.append(rng.normal(size=(_size(rng, 30, 800), 2)) * spread)
    return _packed(rng, parts, rng.uniform(0.1, 0.6)), ()


def solids(rng):
    """Linked rings, a double helix, or shells around a core, in three dimensions."""
    n, width = _size(rng, 300, 1200), rng.uniform(0.03, 0.12)
    t, u = rng.uniform(0, 2 * np.pi, (2, n))
    match rng.integers(3):
        case 0:
            parts = [np.c_[np.cos(t), np.sin(t), 0 * t], np.c_[1 + np.cos(u), 0 * u, np.sin(u)]]
        case 1:
            strands = (np.c_[np.cos(2 * s), np.sin(2 * s), s] for s in (t, u))
            parts = [next(strands), next(strands) * [-1, -1, 1]]
        case _:
            shell = rng.normal(size=(n, 3))
            shell *= 2 / np.linalg.norm(shell, axis=1, keepdims=True)
            parts = [shell, rng.normal(0, rng.uniform(0.1, 0.35), (n // 2, 3))]
    rotation = special_ortho_group.rvs(3, random_state=rng)
    return [(part + rng.normal(0, width, part.shape)) @ rotation for part in parts], ()


def embedded(rng):
    """Regions on a plane that lies aslant in up to ten columns."""
    d = rng.integers(3, 11)
    plane = special_ortho_group.rvs(d, random_state=rng)[:2]
    return [part @ plane + rng.normal(0, 0.03, (len(part), d)) for part in regions(rng)[0]], ()


KINDS = {
    "regions": regions,
    "uneven regions": lambda rng: regions(rng, unevenness=0.6),
    "regions in noise": lambda rng: regions(rng, 0.25, noise=rng.uniform(0.04, 0.2)),
    "threads": threads,
    "rings": rings,
    "spirals": spirals,
    "crowded": crowded,
    "unequal": unequal,
    "solids": solids,
    "embedded": embedded,
}


def problem(kind, seed):
    """The rows, and the group of each. Background has −1, and is not scored."""
    parts, background = KINDS[kind](np.random.default_rng([seed, *kind.encode()]))
    truth = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    rows = np.vstack([*parts, np.reshape(background, (-1, parts[0].shape[1]))])
    return rows, np.append(truth, np.full(len(background), -1))
