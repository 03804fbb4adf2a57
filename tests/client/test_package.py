"""The names that the `memloft` package exports."""

import subprocess
import sys


def test_a_star_import_provides_the_public_names_without_the_anthropic_extra():
    script = "import sys; sys.modules['anthropic'] = None; from memloft import *; print(Client.__name__, Put.__name__)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "Client Put\n"
