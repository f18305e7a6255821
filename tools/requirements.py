"""Prints what building and using cuferry needs: python tools/requirements.py [EXTRA...]"""

import sys
import tomllib
from pathlib import Path

settings = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))
project = settings["project"]
extras = (each for extra in sys.argv[1:] for each in project["optional-dependencies"][extra])
print(*settings["build-system"]["requires"], *project["dependencies"], *extras, sep="\n")
