"""`rolecall version`."""

import click

from rolecall import __version__


@click.command()
def version() -> None:
    """Print the versions of rolecall and ansible-core.

    \b
    Example:
      rolecall version
    """
    from importlib import metadata

    click.echo(f"rolecall {__version__}, ansible-core {metadata.version('ansible-core')}")
