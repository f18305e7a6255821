"""`Module`: CUDA C++ source, compiled and loaded on one device."""

from __future__ import annotations

import inspect
import linecache
import os
import time
import weakref
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Literal, SupportsIndex, TypeAlias, cast

from cuferry._backends.protocol import Program
from cuferry._compiler import build
from cuferry._compiler.folders import absolute, writing_temporary_files
from cuferry._compiler.model import KernelInfo, Recipe, Reflection, SourceText, TemplateInfo
from cuferry._data import libraries
from cuferry._data.device import Device, DeviceLike, backend_of
from cuferry._data.image import home_for
from cuferry._errors import ArgumentError, CompileError, UnknownNameError, suggest
from cuferry._module import pickling, stored_globals
from cuferry._module.globals import Globals
from cuferry._module.kernel import Kernel
from cuferry._module.symbols import load_symbols
from cuferry._module.templates import KernelTemplate, Mirror
from cuferry._module.types import Types, canonical
from cuferry._module.variables import Shared, Variables
from cuferry._schema import stored
from cuferry._schema.declarations import declared_layouts, header, named_types
from cuferry._schema.symbols import Symbols

PathLike: TypeAlias = str | os.PathLike[str]
Compiler: TypeAlias = Literal["auto", "nvrtc", "nvcc"]


class _Sources(tuple[SourceText | str, ...]):
    """A recipe's sources, in place of one source's text."""


class Module:
    """Compiled CUDA C++. Its kernels are its attributes, or items by their full C++ names.

    `types` are dataclasses to declare before the source. `lengths={"S.p": "n"}` says which field
    counts the elements of a raw pointer. `instantiate` names template kernels to compile now,
    rather than at their first launch. `check`
    turns on memory checks; it is on for the CPU and off for a GPU unless given. With
    "strict", what would be a `KernelWarning` is a `KernelError`.
    """

    __module__ = "cuferry"

    def __init__(
        self,
        source: str,
        *,
        types: Iterable[Any] = (),
        lengths: Mapping[str, str] | None = None,
        instantiate: Iterable[str] = (),
        include_dirs: Iterable[PathLike] = (),
        defines: Mapping[str, object] | None = None,
        options: Iterable[str] = (),
        compiler: Compiler = "auto",
        check: bool | Literal["strict"] | None = None,
        device: DeviceLike | None = None,
    ) -> None:
        if not isinstance(source, str | _Sources):
            raise ArgumentError(
                f"Module takes source text, but got a {type(source).__name__}. For a path, use "
                "Module.from_file."
            )
        if compiler not in ("auto", "nvrtc", "nvcc"):
            raise ArgumentError(f'compiler must be "auto", "nvrtc" or "nvcc", not {compiler!r}.')
        if isinstance(check, str) and check != "strict":
            raise ArgumentError(f'check must be True, False or "strict", not {check!r}.')
        backend = self._backend = backend_of(device)
        declared = declared_layouts(_several(types))
        recipe = Recipe(
            sources=tuple(source) if isinstance(source, _Sources) else (_locate(source),),
            declarations=header(declared) if declared else "",
            instantiate=tuple(_several(instantiate)),
            include_dirs=tuple(absolute(path) for path in _several(include_dirs)),
            defines=tuple((name, _macro(value)) for name, value in (defines or {}).items()),
            options=tuple(_several(options)),
            compiler=compiler,
            check=backend.checks_by_default if check is None else bool(check),
            backend_macros=backend.macros,
            strict=check == "strict",
        )
        given_check = check if check is None or recipe.strict else recipe.check
        self._origin = pickling.Origin(
            recipe, declared, dict(lengths or {}), given_check, time.time_ns()
        )
        reflection = build.reflect(recipe, backend.arch)
        probe = partial(build.reflect_type, recipe, backend.arch)
        self._types = Types(reflection.types, named_types(declared), lengths or {}, probe)
        program, symbols = self._load(recipe, reflection)

        variables = [replace(g, layout=self.types.adopt(g.layout)) for g in reflection.globals]
        self._variables = Variables(variables, program, backend, symbols)
        self._globals = Globals(self._variables)
        self._kernels: dict[str, list[Kernel]] = {}
        for info in reflection.kernels:
            self._add_kernel(info, program, self._variables if variables else None, symbols)
        self._used_templates: dict[str, KernelTemplate] = {}
        self._templates: dict[str, list[TemplateInfo]] = {}
        for template in reflection.templates:
            self._templates.setdefault(template.name, []).append(template)

    def _add_kernel(
        self, info: KernelInfo, program: Program, shared: Shared | None, symbols: Symbols | None
    ) -> Kernel:
        parameters = (replace(p, layout=self.types.adopt(p.layout)) for p in info.parameters)
        info = replace(info, parameters=tuple(parameters))
        kernel = Kernel(info, program, self._backend, shared, symbols)
        types_alone = f"{info.name}({', '.join(_type_of(p) for p in info.parameters)})"
        for name in {*map(canonical, (info.name, *info.aliases, info.signature, types_alone))}:
            self._kernels.setdefault(name, []).append(kernel)
        return kernel

    def _instantiate(self, name: str) -> Kernel:
        """The module's own instance if it has one. Else it is compiled now, and listed."""
        if canonical(name) in self._kernels:
            return self._kernel(name)
        backend, recipe = self._backend, replace(self._origin.recipe, instantiate=(name,))
        pickling.unchanged_files(self._origin, backend.arch, f"`{name}` would be of other code")
        reflection = build.reflect(recipe, backend.arch)
        info = next(info for info in reflection.kernels if name in info.aliases)
        # It may be another spelling of one that is here, with default arguments left out.
        if known := self._kernels.get(canonical(info.signature)):
            return known[0]
        program, symbols = self._load(recipe, reflection)
        mirror = Mirror(name, program, self._variables)
        return self._add_kernel(info, mirror, mirror if self._variables.infos else None, symbols)

    def _load(self, recipe: Recipe, reflection: Reflection) -> tuple[Program, Symbols | None]:
        if captured := libraries.capturing_queue(self._backend):  # or loading would wait for it
            self._backend.join_capture(captured)
        program = self._backend.load(recipe, reflection)
        return program, load_symbols(reflection, program, self._backend)

    @classmethod
    def from_file(cls, path_or_paths: PathLike | Iterable[PathLike], **options: Any) -> Module:
        """Compiles a file, or several that are linked together. It takes the same keywords."""
        paths = [absolute(path) for path in _several(path_or_paths)]
        if not paths:
            raise ArgumentError("from_file needs at least one file.")
        for path in paths:
            if not os.path.isfile(path):
                raise CompileError(f"{path}: there is no such file.")
        return cls(_Sources(paths), **options)  # type: ignore[arg-type]

    @property
    def types(self) -> Types:
        return self._types

    @property
    def globals(self) -> Globals:
        return self._globals

    @property
    def device(self) -> Device:
        return Device(self._backend.name)

    @property
    def kernels(self) -> list[Kernel]:
        return list(dict.fromkeys(k for kernels in self._kernels.values() for k in kernels))

    def __getitem__(self, name: str) -> Kernel:
        """A kernel by its C++ name, such as "ns::scale<float>"; an overload by its signature."""
        key = canonical(str(name))
        if key in self._templates and key not in self._kernels:
            if key not in self._used_templates:
                template = KernelTemplate(self._templates[key], self._backend, self._instantiate)
                self._used_templates.setdefault(key, template)
            return cast(Kernel, self._used_templates[key])  # it is launched in the same ways
        return self._kernel(name)

    def _kernel(self, name: str) -> Kernel:
        found = self._kernels.get(canonical(str(name)), [])
        if len(found) == 1:
            return found[0]
        if found:
            choices = " or ".join(f'module["{kernel.signature}"]' for kernel in found)
            raise ArgumentError(f"`{name}` is overloaded. Choose {choices}.")
        if name in self.globals:
            raise UnknownNameError(f'`{name}` is a variable. Use module.globals["{name}"].')
        hint = ' A template needs instantiate=["name<type>"].' if "<" in str(name) else ""
        others = suggest(name, dict.fromkeys([*(k.name for k in self.kernels), *self._templates]))
        raise UnknownNameError(f"the module has no kernel `{name}`. {others}{hint}")

    def __getattr__(self, name: str) -> Kernel:
        if "_templates" not in vars(self) or (name.startswith("__") and name.endswith("__")):
            raise AttributeError(name)
        kernel = vars(self)[name] = self[name]  # so that the next look-up is an ordinary one
        return kernel

    def __setattr__(self, name: str, value: Any) -> None:
        if not name.startswith("_"):
            self[name] = value
        super().__setattr__(name, value)

    def __setitem__(self, name: str, value: Any) -> None:
        raise ArgumentError(
            f"a Module's `{name}` cannot be set. For a device variable, write "
            f'module.globals["{name}"] = value.'
        )

    def __contains__(self, name: object) -> bool:
        return canonical(str(name)) in self._kernels.keys() | self._templates

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *filter(str.isidentifier, [*self._kernels, *self._templates])]

    def __repr__(self) -> str:
        templates = (f"template {name}" for name in self._templates)
        kernels = "; ".join([*(k.signature for k in self.kernels), *templates]) or "no kernels"
        return f"<cuferry.Module on {self._backend.name}: {kernels}>"

    def __reduce_ex__(self, protocol: SupportsIndex) -> stored.Reduction:
        """The copy compiles for itself, and its globals get the values that they have now."""
        record = pickling.store(self._origin, self._backend.name, self._backend.arch)
        values = stored_globals.store(self._variables)
        return *stored.reduction("module", record, protocol), values and pickling.Values(values)

    def __setstate__(self, values: pickling.Values | Mapping[str, Any]) -> None:
        if isinstance(values, pickling.Values):
            stored_globals.restore(self._variables, values.record)
        else:  # format 1 has the assigned globals as Python values
            for name, value in values.items():
                self.globals[name] = value


@stored.opens("module")
def _open(record: stored.Record) -> Module:
    import shutil
    import tempfile

    module, root = Module.__new__(Module), None
    with writing_temporary_files():
        if not pickling.has_its_files(record):
            # They stay while the module lives, since `module.types` may compile again.
            root = tempfile.mkdtemp(prefix="cuferry-")
            weakref.finalize(module, shutil.rmtree, root, ignore_errors=True)
        sources, keywords = pickling.arguments(record, root)
    device = home_for(record.facts["device"]).name
    Module.__init__(module, _Sources(sources), device=device, **keywords)  # type: ignore[arg-type]
    return module


def _several(given: Any) -> list[Any]:
    """One item stands for a list of it, rather than for its characters."""
    is_one = isinstance(given, str | type | os.PathLike) or not isinstance(given, Iterable)
    return [given] if is_one else list(given)


def _macro(value: object) -> str:
    return "1" if value is None else str(int(value) if isinstance(value, int) else value)


def _type_of(parameter: Any) -> str:
    return str(parameter.declaration).removesuffix(parameter.name)


def _locate(text: str) -> SourceText:
    """Finds the text in the Python file that called, so that errors can point into that file."""
    frame = inspect.currentframe()
    while frame and frame.f_code.co_filename == __file__:
        frame = frame.f_back
    if frame and text.strip():
        filename = frame.f_code.co_filename
        whole = "".join(linecache.getlines(filename))
        if whole.count(text) == 1:
            return SourceText(text, filename, whole.count("\n", 0, whole.index(text)) + 1)
    return SourceText(text)
