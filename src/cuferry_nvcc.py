"""Starts `cuferry-nvcc`, or writes a checked program's report, without loading all of cuferry.

A build runs the compiler many times, and `import cuferry` would load NumPy each time.
"""

import importlib.machinery
import importlib.util
import os
import sys


def main() -> int:
    package = importlib.machinery.ModuleSpec("cuferry", None, is_package=True)
    package.submodule_search_locations = [os.path.join(os.path.dirname(__file__), "cuferry")]
    sys.modules.setdefault("cuferry", importlib.util.module_from_spec(package))
    if sys.argv[1:] == ["--write-report"]:
        from cuferry._cli.reports import write_reports

        return write_reports(sys.stdin.buffer.read())
    from cuferry._cli import nvcc

    return nvcc.main()


if __name__ == "__main__":
    sys.exit(main())
