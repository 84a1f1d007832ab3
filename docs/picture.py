"""Makes docs/dev.svg: `rolecall dev` in a terminal, just after a sample was saved. Needs tmux."""

import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from rich.console import CONSOLE_SVG_FORMAT, Console
from rich.text import Text

from rolecall.testing import eventually

REPOSITORY = Path(__file__).parents[1]
WIDTH, HEIGHT = 120, 40
# Less the fonts that rich would have each reader download.
FORMAT = CONSOLE_SVG_FORMAT.replace(
    CONSOLE_SVG_FORMAT[CONSOLE_SVG_FORMAT.index("@font-face") : CONSOLE_SVG_FORMAT.index(".{uniq")],
    "",
)


def record(project):
    def tmux(*arguments):
        command = ["tmux", "-u", "-S", project / "tmux", *arguments]
        return subprocess.check_output(command, cwd=project, text=True)

    def screen():
        return tmux("capture-pane", "-p", "-e")

    tmux("new-session", "-d", f"-x{WIDTH}", f"-y{HEIGHT}", "rolecall dev")
    try:
        eventually(lambda: screen().count("yes") == 2, "the samples are Ready", 120)
        time.sleep(3)
        sample = project / "config/samples/apps_v1_webapp.yaml"
        sample.write_text(sample.read_text().replace("replicas: 2", "replicas: 3"))
        eventually(lambda: "(updated)" in screen(), "the edit has run")
        time.sleep(3)
        return screen()
    finally:
        tmux("kill-server")


with tempfile.TemporaryDirectory() as folder:
    for name in ("config", "playbooks", "roles"):
        shutil.copytree(REPOSITORY / name, Path(folder, name))
    shutil.copy(REPOSITORY / "watches.yaml", folder)
    console = Console(record=True, width=WIDTH)
    console.print(Text.from_ansi(record(Path(folder)).rstrip()))
    console.save_svg(str(REPOSITORY / "docs/dev.svg"), title="rolecall dev", code_format=FORMAT)
