"""Run the manual's examples, and rewrite their output and pictures: ``make docs-output``.

A page's ``python`` blocks run in order and share their variables. In its ``sh`` blocks, the lines that start with
``flipbound`` run too, and must exit with 0 unless a comment says "exits with N". A ``text`` block that directly follows
a block holds what it printed. A picture that a page shows as ``images/NAME.png`` is the ``NAME.png`` that its code
saved. tests/test_docs.py runs the pages in the same way, and writes nothing.
"""

import io
import re
import shlex
import shutil
import textwrap
from contextlib import chdir, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

from flipbound.cli.app import run

DOCS = Path(__file__).resolve().parent
EXAMPLE = re.compile(
    r"(?P<block>```(?P<language>python|sh)\n(?P<code>.*?)```\n)(?P<output>\n```text\n.*?```\n)?", re.DOTALL
)
WIDTH = 88  # characters that fit in a code block of the site


def run_commands(script: str) -> None:
    for line in script.replace("\\\n", " ").splitlines():
        if line.startswith("flipbound "):
            stated = re.search(r"#.*exits with (\d+)", line)
            status = run(shlex.split(line, comments=True)[1:])
            if status != (int(stated[1]) if stated else 0):
                raise RuntimeError(f"Exit status {status} from: {line}")


def run_page(text: str) -> str:
    """Run a page's examples in the current folder, and return the page with their output."""
    variables: dict[str, object] = {}

    def run_example(example: re.Match[str]) -> str:
        with redirect_stdout(io.TextIOWrapper(io.BytesIO(), "utf-8")) as printed:
            if example["language"] == "python":
                exec(example["code"], variables)
            else:
                run_commands(example["code"])
        if not example["output"]:
            return example["block"]
        printed.seek(0)
        lines = (textwrap.fill(line, WIDTH, break_on_hyphens=False) for line in printed.read().splitlines())
        return "\n".join([example["block"], "```text", *lines, "```\n"])

    return EXAMPLE.sub(run_example, text)


def pictures(text: str) -> list[str]:
    return re.findall(r"\]\(images/([\w-]+\.png)\)", text)


def main() -> None:
    for page in sorted(DOCS.rglob("*.md")):
        text = page.read_text("utf-8")
        if "```python" in text:
            with TemporaryDirectory() as folder, chdir(folder):
                page.write_text(run_page(text), "utf-8")
                for name in pictures(text):
                    shutil.copyfile(name, DOCS / "images" / name)


if __name__ == "__main__":
    main()
