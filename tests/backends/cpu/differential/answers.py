"""What a device answers, and how two devices' answers are compared.

Run as a program, it records the answers of a GPU of compute capability 9.0 or later.
"""

import argparse
import functools
import hashlib
import os
import sys
from pathlib import Path

import numpy as np
from backends.cpu.differential import forms, integer_forms, library, matrices, real_forms
from backends.cpu.differential.formats import REALS, split, width

import cuferry as cf

RECORDED = Path(__file__).with_name("gpu_answers.npz")
FORMS = {form.text: form for form in real_forms.FORMS + integer_forms.FORMS}
RUNS = {
    "forms": lambda: forms.run([*FORMS.values()]),
    "library": library.run,
    "wmma": matrices.run_wmma,
    "mma": matrices.run_mma,
}


@functools.cache
def results(device, family):
    assert os.environ["CUFERRY_DEVICE"] == device
    return RUNS[family]()


def digest(*arrays):
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()[:16]


def answers(device):
    """Approximate results in full, and under "exact" a line with the digest of each of the rest."""
    found, exact = {}, []
    for text, values in results(device, "forms").items():
        if FORMS[text].bound:
            found[text] = values
        else:
            exact.append(f"{text} {digest(values)}")
    exact += [f"wmma {p} {digest(*arrays)}" for p, arrays in results(device, "wmma").items()]
    exact += [f"mma {p} {digest(d)}" for p, d in results(device, "mma").items()]
    found |= {" ".join(name): values for name, values in results(device, "library").items()}
    return found | {"exact": np.array(exact)}


def beyond_bound(form, found, wanted, slack=1):
    """The rows in which an approximation is further from `wanted` than PTX allows."""
    real = REALS[form.result.removesuffix("x2")]
    found, wanted = (
        np.array(
            [
                [real.value(x) for x in split(int(bits), real.width, width(form.result))]
                for bits in values
            ]
        )
        for values in (found, wanted)
    )
    relative, absolute = (slack * limit for limit in form.bound)
    close = np.isclose(found, wanted, relative, absolute, equal_nan=True)
    # The sine of a large angle has no bound, though it must be a number.
    if form.operands == ("angle32",):
        angles = np.abs([[real.value(bits)] for (bits,) in forms.operands(form.operands)])
        close |= (angles > np.pi) & np.isfinite(angles) & np.isfinite(found)
    return np.flatnonzero(~close.all(axis=1)).tolist()


def differences(ours, theirs):
    """The names of the answers of ours that theirs lack or contradict."""

    def agrees(name):
        if name in FORMS:  # each may err by the bound
            return not beyond_bound(FORMS[name], ours[name], theirs[name], slack=2)
        return np.allclose(ours[name], theirs[name], 2 * library.TOLERANCES[name.split()[0]], 0)

    exact = sorted(set(ours["exact"].tolist()) - set(theirs["exact"].tolist()))
    inexact = [name for name in ours if name != "exact" and not (name in theirs and agrees(name))]
    return [line.rpartition(" ")[0] for line in exact] + inexact


def main(arguments):
    parser = argparse.ArgumentParser(description="Record a device's answers.")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--output", type=Path, default=RECORDED)
    options = parser.parse_args(arguments)
    if not options.device.startswith("cuda") and options.output.resolve() == RECORDED.resolve():
        parser.error(f"only a GPU's answers belong in {RECORDED.name}")
    os.environ["CUFERRY_DEVICE"] = options.device
    try:
        found = answers(options.device)
    except cf.Error as error:
        sys.exit(f"Nothing was recorded: {error}")
    np.savez_compressed(options.output, **found)
    print(f"Recorded {options.output}")


if __name__ == "__main__":
    main(sys.argv[1:])
