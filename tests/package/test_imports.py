"""What `import cuferry` leaves alone, and what a missing extra says."""

import re
from pathlib import Path

import pytest
from module.support import run_python

import cuferry as cf

HEAVY = {"cuda", "cupy", "dask", "distributed", "elftools", "ml_dtypes", "pyarrow", "torch"}


def test_the_import_loads_no_driver_compiler_or_optional_package():
    program = "import sys, cuferry; print(*sys.modules); print(open('/proc/self/maps').read())"
    modules, _, mapped = run_python("-c", program).stdout.partition("\n")
    assert "cuferry" in modules.split()
    assert not HEAVY & set(modules.split())
    assert "libcuda" not in mapped
    assert "libnvrtc" not in mapped


@pytest.mark.parametrize(
    ("absent", "use", "extra"),
    [
        ("pyarrow", "cuferry.upload([1]).to_arrow()", "arrow"),
        ("pyarrow", "import cuferry.dask", "dask"),
        ("distributed", "import cuferry.dask", "dask"),
        ("distributed", "cuferry.dask.map_partitions", "dask"),
    ],
)
def test_a_missing_extra_is_one_sentence_with_the_remedy(absent, use, extra):
    errors = run_python("-c", f"import sys; sys.modules[{absent!r}] = None; import cuferry; {use}")
    message = errors.stderr.splitlines()[-1]
    assert "pip install" in message
    assert f"cuferry[{extra}]" in message
    assert ". " not in message
    assert errors.stderr.count("Traceback") == 1


def test_only_the_registry_names_a_back_end():
    """`cuferry check` is left out, since it is the CPU back end's own command."""
    package = Path(cf.__file__).parent
    name = r"""f?["'](cpu|cuda)"""
    naming = re.compile(rf"_backends\.(cpu|cuda)|(\.name\b.*|backend_of\(|named\(|Device\(){name}")
    found = [
        f"{path.relative_to(package)}: {line.strip()}"
        for path in [*package.rglob("*.py"), *package.rglob("*.pyx")]
        if path.relative_to(package).parts[0] not in ("_backends", "_cli")
        for line in re.sub(r'(?s)""".*?"""', "", path.read_text()).splitlines()
        if naming.search(line)
    ]
    assert found == []
