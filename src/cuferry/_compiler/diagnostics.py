"""What a compiler's messages say about the next step: a header, another compiler or a remedy."""

from __future__ import annotations

import re
import unicodedata

from cuferry._compiler.folders import working_directory
from cuferry._errors import CompileError

_ERRORS_SHOWN = 10
_ERROR = re.compile(r"(?i)(?!.*: (?:warning|note))(?:.*[ :])?(?:error\b(?! detected)|fatal\b)")
_UNKNOWN = r'(?:identifier|the global scope has no) "(?:{})"'
# Another header may have declared a template's argument, and left it incomplete.
_ARGUMENT = r'|(?:incomplete type "|\[with .*){}\b'

# The headers that a source may use without including them, in the order to include them. They are
# added only on a complaint, so they cost no time and never clash with the source's own names.
_IMPLIED_HEADERS = {
    "cuda/std/cstdint": r'invalid redeclaration of type name "u?int64_t".*standard/stdint\.h',
    "stdint.h": _UNKNOWN.format(r"u?int(\d+|ptr|max)_t|U?INT\d+_(MIN|MAX|C)|SIZE_MAX"),
    "limits.h": _UNKNOWN.format(r"CHAR_BIT|[SU]?(CHAR|SHRT|INT|L?LONG)_(MIN|MAX)"),
    "float.h": _UNKNOWN.format(r"(FLT|DBL)_(MIN|MAX|EPSILON)"),
    "math.h": _UNKNOWN.format(r"INFINITY|NAN|HUGE_VALF?|M_(\d_)?(PI|E|LN|LOG|SQRT)\w*"),
    "stddef.h": _UNKNOWN.format(r"offsetof"),
    "stdlib.h": _UNKNOWN.format(r"ushort|uint|ulong"),
    "stdio.h": _UNKNOWN.format(r"printf"),
    "assert.h": _UNKNOWN.format(r"assert"),
    "cuda_fp16.h": _UNKNOWN.format(r"(__)?half2?|__half\w+|__\w+2half\w*")
    + _ARGUMENT.format("__half"),
    "cuda_bf16.h": _UNKNOWN.format(r"(__)?nv_bfloat162?|__\w*bfloat16\w*")
    + _ARGUMENT.format("__nv_bfloat16"),
    "cuda/std/complex": r"\bcuda::std::(?:__\d+::)?complex<",
    "cuComplex.h": _UNKNOWN.format(r"(make_)?cu(Float|Double)?Complex"),
}

_BEYOND_NVRTC = re.compile(
    r"not allowed in JIT mode|(?:cannot|could not) open source file|#error directive.*NVRTC"
    r'|namespace "std" has no member|identifier "std" is undefined'
    r"|(?:must be a|class or) namespace name\n.*\bstd\b"
    r'|incomplete type "[^"]*\[\]" is not allowed|unrecognized option'
)

_NO_HEADER = r'(?:(?:cannot|could not) open source file "|fatal error: (?=.*No such file))'
_USE_COMPLEX = "For complex numbers, use cuda::std::complex from <cuda/std/complex>"
# Headers that come with another Python library, which puts them on its own compiler's path.
_OTHER_LIBRARIES = {
    "cupy/": (
        f"That header is CuPy's own. {_USE_COMPLEX}: it has the layout of CuPy's `complex`, and "
        "takes CuPy's arrays."
    ),
    "pycuda-": f"That header is PyCUDA's own. {_USE_COMPLEX}.",
    "(?:torch|ATen|c10)/": (
        "That header is for PyTorch's C++ extensions. Leave it out with the binding code, and give "
        "the kernel plain pointers: they take PyTorch's tensors."
    ),
}

_REMEDIES = {
    r"__host__ function.*\bstd::(?:__cxx11::)? ?(?:_Vector_base|vector|basic_string)\b": (
        "std::vector and std::string do not work in device code. Use cf::span<T> for elements "
        "that a kernel reads or writes, and cf::vector<T> for ones that it appends."
    ),
    r"error.*(?:long double|\n.*long double)": (
        "A GPU has no `long double`. Use `double`, and cuda::std::complex<double> for complex "
        "numbers."
    ),
    r"__host__ function.*\bstd::complex\b": (
        "std::complex does not work in device code. Use cuda::std::complex from <cuda/std/complex>."
    ),
    r"device-side kernel launch|requires separate compilation": (
        'To launch a kernel from a kernel, pass options=["-rdc=true"].'
    ),
    r"flag '--expt-relaxed-constexpr'": (
        'If the whole function can run on a GPU, pass options=["--expt-relaxed-constexpr"].'
    ),
    r"Unknown option '--frandom-seed|Unsupported gpu architecture": (
        "This nvcc may be too old. Install a current one with `pip install 'cuferry[nvcc]'`."
    ),
    r"Unsupported \.version|CUDA toolkit headers are incompatible": (
        "The parts of nvcc are of different releases. Install matching ones with "
        "`pip install 'cuda-toolkit[cccl,crt,cudart,nvcc,nvvm]'`."
    ),
    **{_NO_HEADER + header: remedy for header, remedy in _OTHER_LIBRARIES.items()},
    f"{_NO_HEADER}(?!{'|'.join(_OTHER_LIBRARIES)})": (
        "If the header is your own, give its directory in `include_dirs=`."
    ),
}


def errors_in(log: str) -> list[str]:
    """Each error, with the notes and indented lines that follow it."""
    return list(filter(_ERROR.match, re.split(r"\n(?=\S)(?!.*: note\b)", log)))


def has_place(message: str) -> bool:
    """Whether it starts with a file and a line, as NVIDIA's or the host's compiler writes them."""
    return bool(re.match(r".+?(?:\(\d+\)|:\d+): ", message))


def implied_headers(log: str, so_far: tuple[str, ...]) -> tuple[str, ...]:
    """`so_far`, and the headers that declare what the log says is missing."""
    return tuple(
        header
        for header, complaint in _IMPLIED_HEADERS.items()
        if header in so_far or re.search(complaint, log)
    )


def needs_nvcc(log: str) -> bool:
    """Whether what stopped NVRTC is no mistake, but host code or something else that nvcc takes."""
    return bool(_BEYOND_NVRTC.search(log))


def lacks_other_library(log: str) -> bool:
    """Whether the source wants another Python library's header, which nvcc would lack too."""
    return any(re.search(_NO_HEADER + header, log) for header in _OTHER_LIBRARIES)


def compile_error(log: str, *advice: str) -> CompileError:
    errors = errors_in(log)
    message = "\n".join(errors[:_ERRORS_SHOWN]) or log
    if len(errors) > _ERRORS_SHOWN:
        message += f"\n... and {len(errors) - _ERRORS_SHOWN} more errors."
    remedies = [remedy for pattern, remedy in _REMEDIES.items() if re.search(pattern, log)]
    if "Parsing error" in log and '"' in (folder := working_directory() or ""):
        remedies.append(
            f"NVIDIA's compilers cannot run in a working folder with a quotation mark in its path, "
            f"as {folder} has. Change to another folder; the sources may stay where they are."
        )
    return CompileError("\n\n".join([message.strip(), *_strange_text(errors), *remedies, *advice]))


def _strange_text(errors: list[str]) -> list[str]:
    """Names characters that are no C++, since many are invisible or look like ones that are."""
    strays = filter(re.compile("unrecognized token|stray|extended character").search, errors)
    lines = "".join(error.partition("\n")[2] for error in strays)
    if not (found := dict.fromkeys(re.findall(r"[^\t\n -~]", lines))):
        return []
    if "\ufffd" in found:
        return ["That line is not UTF-8 text. Save the file as UTF-8."]
    names = ", ".join(f"U+{ord(c):04X} {unicodedata.name(c, '')}".strip() for c in [*found][:4])
    return [f"That line has {names}. Outside comments and strings, retype it in plain ASCII."]
