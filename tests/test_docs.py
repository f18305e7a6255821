"""Runs each page of the manual from top to bottom, in one namespace and an empty folder.

CONTRIBUTING.md describes the marks that may stand before a block.
"""

import doctest
import importlib.util
import inspect
import re
import shlex
import subprocess
import sys
import types
from dataclasses import dataclass
from pathlib import Path

import pytest

import cuferry as cf

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^((?:<!-- .* -->\n)*)```(\w*)\n((?s:.*?))^```$", re.MULTILINE)
MARK = re.compile(r"<!-- (\w+):? ?(.*?) ?-->")
PROGRAMS = {"cuferry": [sys.executable, "-m", "cuferry"], "python": [sys.executable]}

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


@dataclass
class Block:
    line: int
    language: str
    text: str
    marks: dict[str, str]
    output: str | None = None

    @property
    def needs(self):
        return set(self.marks.get("needs", "").replace(",", " ").split())

    @property
    def is_used(self):
        return self.language in ("python", "console") or "file" in self.marks


def read_blocks(text):
    """Refuses a page with a block that nothing checks, or that could reach managed memory."""
    blocks = []
    for match in BLOCK.finditer(text):
        line = text.count("\n", 0, match.start(3))
        block = Block(line, match[2], match[3], dict(MARK.findall(match[1])))
        if "output" in block.marks:
            blocks[-1].output = block.text
        else:
            blocks.append(block)
    assert text.count("```") == 2 * len(BLOCK.findall(text)), "a block is indented or unclosed"
    for block in blocks:
        where = f"the block at line {block.line}"
        assert set(block.marks) <= {"needs", "file", "run"}, f"{where} has an unknown mark"
        assert block.is_used or block.language in ("sh", "text"), f"{where} needs a `file` mark"
        if name := block.marks.get("file"):
            users = [other.text + other.marks.get("run", "") for other in blocks]
            assert any(name in user for user in users), f"nothing uses the file of {where}"
        if block.is_used and block.language != "console" and "managed" in block.text.lower():
            assert "managed" in block.needs, f"{where} must be marked `needs: managed`"
        if "managed" in block.needs and re.search("[\"']cuda", block.text):
            assert "gpu" in block.needs, f"{where} must be marked `needs: gpu`"
    return blocks


def can_run(block, device, managed_on_gpu):
    met = {
        "cpu": device == "cpu",
        "gpu": device != "cpu",
        "managed": device == "cpu" or managed_on_gpu,
    }
    return all(met[need] if need in met else importlib.util.find_spec(need) for need in block.needs)


def assert_shown(shown, printed, where):
    same = doctest.OutputChecker().check_output(
        shown, printed, doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    )
    assert same, f"{where} shows\n{shown}\nbut the output is\n{printed}"


def run_command(line):
    program, *arguments = shlex.split(line)
    return subprocess.run(
        [*PROGRAMS[program], *arguments],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=300,
    )


def run_commands(block, where):
    if "run" in block.marks:
        done = run_command(block.marks["run"])
        assert done.returncode == 0, f"{where}: {done.stdout}"
        assert_shown(block.output or "", done.stdout, where)
    if block.language == "console":
        for exchange in re.split(r"^\$ ", block.text, flags=re.MULTILINE)[1:]:
            command, _, shown = exchange.partition("\n")
            assert_shown(shown, run_command(command).stdout, where)


def run_python(block, page, namespace, capfd):
    capfd.readouterr()
    try:
        exec(compile("\n" * block.line + block.text, page, "exec"), namespace)
    except cf.Error as error:
        if f"cuferry.{type(error).__name__}:" not in (block.output or ""):
            raise
        print(f"cuferry.{type(error).__name__}: {error}")
    if block.output is not None:
        assert_shown(block.output, capfd.readouterr().out, f"{page.name}:{block.line}")


@each_page
def test_a_page_does_what_it_shows(page, device, request, tmp_path, monkeypatch, capfd):
    blocks = [block for block in read_blocks(page.read_text()) if block.is_used]
    blocks = [b for b in blocks if can_run(b, device, request.config.getoption("--managed"))]
    if not blocks:
        pytest.skip("no block of this page runs here")
    script = types.ModuleType("__main__")
    monkeypatch.setitem(sys.modules, "__main__", script)
    monkeypatch.chdir(tmp_path)
    request.addfinalizer(vars(script).clear)
    for block in blocks:
        if "file" in block.marks:
            Path(block.marks["file"]).write_text(block.text)
        elif block.language == "python":
            run_python(block, page, vars(script), capfd)
        if device == "cpu":
            run_commands(block, f"{page.name}:{block.line}")


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@each_page
def test_a_pages_links_lead_somewhere(page):
    prose = re.sub(r"`[^`]*`", "", BLOCK.sub("", page.read_text()))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), f"{path} does not exist"
        assert not anchor or anchor in anchors(target), f"{path} has no heading {anchor}"


def test_the_architecture_names_real_files():
    paths = re.findall(
        r"`([\w/]+(?:/|\.py|\.pyx|\.h))`", (ROOT / "docs/architecture.md").read_text()
    )
    assert paths
    assert [path for path in paths if not any((ROOT / "src").rglob(path))] == []


def test_the_reference_has_every_public_name():
    quoted = " ".join(re.findall(r"`([^`]*)`", (ROOT / "docs/api.md").read_text()))
    classes = [cf.Array, cf.Vector, cf.Module, cf.Kernel, cf.Device, cf.Stream, cf.Event, cf.Graph]
    names = {re.sub(r"[34]$", "2", name) for name in cf.__all__}  # float2 stands for float3
    names |= {name for cls in classes for name in dir(cls) if not name.startswith("_")}
    assert names - set(re.findall(r"\w+", quoted)) == set()


@pytest.mark.parametrize(
    "call", [cf.upload, cf.zeros, cf.Vector, cf.Module, cf.Array.to, cf.Kernel.forall]
)
def test_the_reference_shows_the_real_signature(call):
    parameters = inspect.signature(call).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    signature = str(inspect.Signature(bare)).replace("'", '"')
    assert f"`{call.__name__}{signature}`" in (ROOT / "docs/api.md").read_text()


@pytest.mark.parametrize(
    "text",
    [
        '```python\ncf.upload([1], memory="managed")\n```',
        "<!-- file: a.cu -->\n```cpp\n__managed__ int a;\n```\n```python\nopen('a.cu')\n```",
        '<!-- needs: managed -->\n```python\ncf.upload([1], memory="managed", device="cuda")\n```',
    ],
)
def test_a_page_that_could_put_managed_memory_on_a_gpu_unasked_is_refused(text):
    with pytest.raises(AssertionError, match="must be marked"):
        read_blocks(text)
