"""`rolecall generate`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from rolecall.authoring.output import Files

_check = click.option("--check", is_flag=True, help="Write nothing, and fail if a file is stale.")


@click.group()
def generate() -> None:
    """Write manifests and packages from the project in this folder.

    \b
    Example:
      rolecall generate crds
    """


@generate.command()
@_check
def crds(check: bool) -> None:
    """Write config/crd from the roles' meta/argument_specs.yml and meta/crd.yml.

    A CRD that was written by hand is left alone.

    \b
    Example:
      rolecall generate crds --check
    """
    from pathlib import Path

    from rolecall.authoring.crds.files import crd_files
    from rolecall.authoring.project import Project

    result = crd_files(Project.at(Path()))
    for note in result.notes:
        click.echo(note)
    _finish(result.files, check)


def _finish(files: Files, check: bool) -> None:
    from rolecall.authoring.output import differing, write

    if not check:
        click.echo("\n".join(write(files)) or "up to date")
    elif stale := differing(files):
        listed = "".join(f"\n  {path}" for path in stale)
        raise click.ClickException(f"out of date; run this again without --check:{listed}")
    else:
        click.echo("up to date")
