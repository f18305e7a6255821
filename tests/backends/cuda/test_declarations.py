"""The back end declares the driver's interface itself, so the real cuda.h must agree."""

import ctypes
import subprocess
from pathlib import Path

from backends.cuda.fake_driver import cuda_headers

from cuferry._backends.cuda import driver
from cuferry._backends.protocol import PER_THREAD_STREAM

STRUCTS = (
    driver.CUmemLocation,
    driver.CUDA_MEMCPY2D,
    driver.CUDA_KERNEL_NODE_PARAMS,
    driver.CUlaunchAttributeValue,
)


def python_claims():
    yield f"CHECK((long)CU_STREAM_PER_THREAD == {PER_THREAD_STREAM});"
    for name, value in driver.CU.__members__.items():
        yield f"CHECK((long)CU_{name} == {int(value)});"
    for name, value in driver.Failure.__members__.items():
        yield f"CHECK(CUDA_ERROR_{name} == {int(value)});"
    for struct in STRUCTS:
        yield f"CHECK(sizeof({struct.__name__}) == {ctypes.sizeof(struct)});"
        for field, _ in struct._fields_:
            yield f"CHECK(offsetof({struct.__name__}, {field}) == {getattr(struct, field).offset});"
    for symbol, parameters in driver.PROTOTYPES.items():
        sizes = ", ".join(str(ctypes.sizeof(kind)) for kind in parameters)
        yield f"CHECK(TAKES({symbol}, {sizes}) && CURRENT({symbol.partition('_')[0]}, {symbol}));"


def test_constants_structs_and_prototypes_match_the_header(tmp_path):
    (tmp_path / "claims.h").write_text("\n".join(python_claims()))
    folders = [cuda_headers(), tmp_path, Path(driver.__file__).parent]
    source = Path(__file__).with_name("declarations.cpp")
    command = ["g++", "-std=c++17", *(f"-I{folder}" for folder in folders), source]
    subprocess.run([*command, "-o", tmp_path / "check"], check=True)
    result = subprocess.run([tmp_path / "check"], capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (0, "")
