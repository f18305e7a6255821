"""Options mean the same to the cache and to the CPU back end as to NVIDIA's compilers."""

import pytest

from cuferry._compiler.options import Options, parse_options


@pytest.mark.parametrize(
    "given", [["-Ia b"], ["-I", "a b"], ["-I a b"], ["-I=a b"], ["--include-path=a b"]]
)
def test_each_spelling_of_a_value(given):
    assert parse_options(given) == Options(include_dirs=["a b"])


def test_what_is_read_and_what_is_passed_over():
    given = ["-DA=1", "--use_fast_math", "--undefine-macro", "A", "-include", "-Ix.h", "-stdx"]
    given += ["--std", "c++17", "-std=c++20", "-rdc", "true", "-dlto", "--define-macro=B=x=y"]
    assert parse_options(given) == Options(
        [], ["-Ix.h"], ["-DA=1", "-UA", "-DB=x=y"], "c++20", True
    )
