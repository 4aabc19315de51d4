"""An MkDocs hook that runs every example and builds the gallery from what it prints and draws."""

import ast
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from textwrap import indent
from typing import Any

from mkdocs.structure.files import File

EXAMPLES = Path(__file__).parents[2] / "examples"


def on_files(files: Any, config: Any) -> Any:
    sections = ["# Gallery\n\nEach script is in `examples/`, and writes its figures to the current folder."]
    for script in sorted(EXAMPLES.glob("*.py")):
        with TemporaryDirectory() as folder:
            environment = os.environ | {"MPLBACKEND": "Agg"}
            printed = subprocess.check_output(
                [sys.executable, script], cwd=folder, env=environment, text=True
            )
            figures = {
                f"gallery/{path.name}": path.read_bytes() for path in sorted(Path(folder).glob("*.png"))
            }
        for name, content in figures.items():
            files.append(File.generated(config, name, content=content))
        source = script.read_text()
        sections += [
            f"## {script.stem.replace('_', ' ').capitalize()}",
            ast.get_docstring(ast.parse(source)) or "",
            *(f"![]({name})" for name in figures),
            f"```text\n{printed}```" if printed else "",
            f'??? example "{script.name}"\n\n' + indent(f"```python\n{source}```", "    "),
        ]
    files.append(File.generated(config, "gallery.md", content="\n\n".join(sections)))
    return files
