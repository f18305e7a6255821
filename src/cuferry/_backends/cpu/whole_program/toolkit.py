"""A folder that looks like a CUDA toolkit: NVIDIA's compiler and headers, with our libraries.

Build systems ask nvcc where its toolkit is, and look there for themselves. So the real nvcc is
run through a link in this folder, beside a profile of ours.
"""

from __future__ import annotations

import fcntl
import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from cuferry._backends.cpu.whole_program.libraries import LIBRARIES, declared_functions
from cuferry._compiler.headers import cuda_include_dirs, own_include_dir
from cuferry._compiler.nvcc import INSTALL_REMEDY, find_nvcc
from cuferry._errors import CompileError

_HERE = Path(__file__).parent
_RUNTIME = _HERE.parent / "libcuferry_runtime.so"
_LAUNCHER = _HERE.parents[3] / "cuferry_nvcc.py"
_RECORD = "cuferry.json"
_PROBING = "CUFERRY_PROBING_NVCC"
_TARGET = f"{os.uname().machine.replace('aarch64', 'sbsa')}-linux"
HOST_HEADER = "cuferry_host_code.h"
_OWN_HEADERS = {HOST_HEADER: "host_code.h", "cuda_profiler_api.h": "cuda_profiler_api.h"}


class Toolkit:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.nvcc = root / "libexec/nvcc"
        self.loader = root / "lib64/cuferry_loader.o"
        facts = json.loads((root / _RECORD).read_bytes())
        self.original_nvcc: str = facts["nvcc"]
        self.supplied: list[str] = facts["supplied"]
        self._sources: dict[str, int] = facts["sources"]

    @property
    def identity(self) -> str:
        """What an object depends on. Of the runtime library, that is only its functions' names."""
        return json.dumps([str(self.root), self.supplied, self._sources | {str(_RUNTIME): 0}])

    def is_current(self) -> bool:
        return _times(self._sources) == self._sources

    def loader_with(self, missing: Iterable[str], folder: Path) -> Path:
        """A loader that also defines these functions. It must be linked before any other."""
        missing = {*missing, *declared_functions(self.root / "include")}
        return _build_loader(self.supplied, missing, folder)


def find_toolkit(parent: Path) -> Toolkit:
    """This installation's, made in `parent` if need be. Its path outlasts upgrades."""
    nvcc = _original_nvcc()
    identity = os.fsencode(f"{_HERE} {sys.executable} {nvcc}")
    root = parent / f"toolkit-{hashlib.sha256(identity).hexdigest()[:12]}"
    if found := _current(root):
        return found
    parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with open(f"{root}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if found := _current(root):
            return found
        fresh = Path(tempfile.mkdtemp(prefix=f"{root.name}-", dir=parent))
        try:
            _fill(fresh, nvcc)
            (fresh / "link").symlink_to(fresh.name)
            os.replace(fresh / "link", root)  # compilers that are running keep their way
        finally:
            for folder in parent.glob(f"{root.name}-*"):
                if folder.resolve() != root.resolve():
                    shutil.rmtree(folder)
    return Toolkit(root)


def run_tool(*command: str | Path) -> str:
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
    except OSError as error:
        raise CompileError(
            f"Whole programs need g++ and binutils, and `{command[0]}` cannot be run: "
            f"{error.strerror}."
        ) from None
    if done.returncode:
        raise CompileError(f"{command[0]} failed: {os.fsdecode(done.stderr).strip()}")
    return os.fsdecode(done.stdout)


def _current(root: Path) -> Toolkit | None:
    try:
        toolkit = Toolkit(root)
    except (OSError, ValueError, KeyError):
        return None
    return toolkit if toolkit.is_current() else None


def _times(paths: Iterable[str]) -> dict[str, int]:
    return {path: os.stat(path).st_ctime_ns if os.path.exists(path) else 0 for path in paths}


def _original_nvcc() -> str:
    nvcc = find_nvcc()
    if nvcc is None or _PROBING in os.environ:
        raise CompileError(f"NVIDIA's nvcc was not found: {INSTALL_REMEDY}.")
    root = Path(nvcc).parent.parent
    return Toolkit(root).original_nvcc if (root / _RECORD).exists() else nvcc


def _settings(nvcc: str) -> dict[str, str]:
    """What nvcc's own profile sets."""
    command = [nvcc, "--dryrun", "-E", "-x", "cu", os.devnull]
    said = subprocess.run(command, capture_output=True, env=os.environ | {_PROBING: "1"}).stderr
    settings = dict(re.findall(r"(?m)^#\$ (\w+)=(.*)", os.fsdecode(said)))
    if not {"_HERE_", "CICC_PATH", "NVVMIR_LIBRARY_DIR"} <= settings.keys():
        raise CompileError(f"{nvcc} does not work: {INSTALL_REMEDY}.\n{os.fsdecode(said).strip()}")
    return settings


def _fill(root: Path, nvcc: str) -> None:
    settings = _settings(nvcc)
    programs = Path(settings["_HERE_"]).resolve()
    _link_entries(root / "libexec", [programs], without={"nvcc.profile"})
    shutil.copyfile(_HERE / "nvcc.profile", root / "libexec/nvcc.profile")
    _link_entries(root / "bin", [programs], without={"nvcc", "nvcc.profile"})
    start = shlex.join([sys.executable, "-P", str(_LAUNCHER)])
    (root / "bin/nvcc").write_bytes(os.fsencode(f'#!/bin/sh\nexec {start} "$@"\n'))
    (root / "bin/nvcc").chmod(0o755)
    (root / "nvvm").mkdir()
    (root / "nvvm/bin").symlink_to(Path(settings["CICC_PATH"]).resolve())
    (root / "nvvm/libdevice").symlink_to(Path(settings["NVVMIR_LIBRARY_DIR"]).resolve())

    wheels = [Path(folder, "nvidia") for folder in sys.path if os.path.isdir(f"{folder}/nvidia")]
    includes = [
        *map(Path, re.findall(r'"-I([^"]+)"', settings.get("INCLUDES", ""))),
        *map(Path, cuda_include_dirs()[:1]),
        Path(own_include_dir()),
        *(path for folder in wheels for path in sorted(folder.glob("*/include"), reverse=True)),
        Path(os.environ.get("CUDA_HOME") or "/usr/local/cuda", "include"),
    ]
    includes = [path for path in includes if not (path.parent / _RECORD).exists()]
    # An older toolkit has these outside cccl/, where they would hide the newer ones.
    _link_entries(root / "include", includes, without={"thrust", "cub", "cuda", *_OWN_HEADERS})
    for name, file in _OWN_HEADERS.items():
        (root / "include" / name).symlink_to(_HERE / file)

    exported = re.findall(r"(?m) [Ti] (\w+)$", run_tool("nm", "-D", "--defined-only", _RUNTIME))
    supplied = [name for name in exported if not name.startswith(("_Z", "_init", "_fini"))]
    _write_libraries(root, supplied)
    for name in ("include", "lib"):  # where Meson and some Makefiles look
        link = root / "targets" / _TARGET / name
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(f"../../{name}")
    sources = [nvcc, programs / "nvcc", _RUNTIME, *wheels, *includes, *_HERE.glob("*.*")]
    facts = {"nvcc": nvcc, "supplied": supplied, "sources": _times(map(str, sources))}
    (root / _RECORD).write_text(json.dumps(facts))


def _link_entries(folder: Path, sources: Sequence[Path], without: set[str]) -> None:
    """A later source supplies only what the earlier ones lack."""
    folder.mkdir()
    for source in filter(Path.is_dir, sources):
        for entry in source.resolve().iterdir():
            if entry.name not in without and not os.path.lexists(folder / entry.name):
                (folder / entry.name).symlink_to(entry)


def _write_libraries(root: Path, supplied: list[str]) -> None:
    """Each is the same archive. A linker goes by a file's contents, even if it is named .so."""
    folder = root / "lib64"
    folder.mkdir()
    (root / "lib").symlink_to("lib64")
    loader = _build_loader(supplied, declared_functions(root / "include"), folder)
    run_tool("ar", "rcs", folder / "libcuferry.a", loader)
    for name in (name for library in LIBRARIES for name in library.files.split()):
        for file in (f"lib{name}.so", f"lib{name}.a", f"lib{name}_static.a"):
            (folder / file).symlink_to("libcuferry.a")


def _build_loader(supplied: list[str], declared: set[str], folder: Path) -> Path:
    def quoted(text: str | Path) -> str:
        return '"' + "".join(f"\\{byte:03o}" for byte in os.fsencode(text)) + '"'

    lines = [f"supplied {name}" for name in supplied]
    lines += [f"missing {name}" for name in sorted(declared.difference(supplied))]
    # A report needs only the standard library, and must not depend on the program's environment.
    command = [sys.executable, "-IS", str(_LAUNCHER), "--write-report"]
    (folder / "installation.h").write_text(
        f"#define RUNTIME {quoted(_RUNTIME)}\n"
        f"#define REPORT_COMMAND {', '.join(map(quoted, command))}\n"
        "#define FUNCTIONS " + " ".join(f'"{line}\\n"' for line in lines) + "\n"
    )
    loader = folder / "cuferry_loader.o"
    flags = ["-c", "-O2", "-fPIC", "-fno-builtin", "-w", f"-I{folder}"]
    run_tool("gcc", *flags, _HERE / "loader.c", "-o", loader)
    return loader
