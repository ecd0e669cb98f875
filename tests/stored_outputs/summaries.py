"""Small stand-ins for large outputs, and how two of them differ."""

import numpy as np

MOST_COLUMNS = 80
DIGITS = 5
# A column that hardly varies is measured against this share of its size, since rounding grows with that.
SIZE_SHARE = 0.05
LEAST_SCALE = 1e-3


def summary(values):
    """For each column of [T, D]: its deviation, and its mean over each third of the time."""
    values = np.asarray(values, np.float64)
    if not values.size:
        return {"shape": values.shape}
    kept = values[:, :: -(-values.shape[1] // MOST_COLUMNS)]
    rows = [kept.std(axis=0), *(part.mean(axis=0) for part in np.array_split(kept, min(3, len(kept))))]
    return {"shape": values.shape, "table": [" ".join(f"{x:.{DIGITS}g}" for x in row) for row in rows]}


def described(frames, columns):
    """All of `frames` but the wording of its problems and notes."""
    values = frames.values.astype(np.float64)
    if len(values):
        # An angle of π may be rounded to -π.
        angles = [column.pooling == "angle" for column in columns]
        values[:, angles] = np.sin(values[:, angles] + 1)
    flags = [frames.valid, frames.valid & (False if frames.voiced is None else frames.voiced)]
    return {
        "columns": " ".join(f"{c.name}:{c.pooling}" for c in columns[:MOST_COLUMNS] if len(values)),
        "values": summary(values),
        "times": summary(np.column_stack([frames.start, frames.end])),
        "flags": summary(np.column_stack(flags)),
        "problems": [f"{problem.modality} {problem.kind}" for problem in frames.problems],
        "info": {key: value for key, value in frames.info.items() if key != "creak"},
    }


def differences(stored, found, tolerance, where=""):
    """Yields a line for each place in which two JSON values differ by more than rounding."""
    if isinstance(stored, dict) and isinstance(found, dict) and stored.keys() == found.keys():
        if "table" in stored and stored["shape"] == found["shape"]:
            if (apart := _apart(stored["table"], found["table"])).max() > tolerance:
                yield f"{where}: column {apart.argmax()} moved by {apart.max():.2g} of its scale"
        else:
            for key in sorted(stored.keys() - {"table"}):
                yield from differences(stored[key], found[key], tolerance, f"{where}/{key}")
    elif isinstance(stored, list) and isinstance(found, list) and len(stored) == len(found):
        for index, pair in enumerate(zip(stored, found, strict=True)):
            yield from differences(*pair, tolerance, f"{where}/{index}")
    elif isinstance(stored, float) and isinstance(found, float):
        if not abs(stored - found) <= tolerance * max(abs(stored), LEAST_SCALE):
            yield f"{where}: {stored} became {found}"
    elif stored != found:
        yield f"{where}: {stored} became {found}"


def _apart(stored, found):
    old, new = (np.array([row.split() for row in table], float) for table in (stored, found))
    scale = old[0] + SIZE_SHARE * abs(old[1:]).max(axis=0) + LEAST_SCALE
    return np.nan_to_num(abs(new - old).max(axis=0) / scale, nan=np.inf)
