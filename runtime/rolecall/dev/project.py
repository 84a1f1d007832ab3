"""All that is read from a project's folder before anything is applied."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from rolecall.config.settings import Settings
from rolecall.config.watches import Watch
from rolecall.config.watches_file import Loaded, load_watches
from rolecall.config.yaml_file import Problem
from rolecall.core.errors import UserError
from rolecall.dev.manifests import Manifest, crds_in, read_manifests, samples_in


@dataclass(frozen=True)
class Project:
    watches: tuple[Watch, ...] = ()
    warnings: tuple[Problem, ...] = ()
    crds: tuple[Manifest, ...] = ()
    samples: tuple[Manifest, ...] = ()

    @classmethod
    def read(cls, sample_files: Sequence[str] | None = None) -> Project:
        """The project in the current folder. Paths stay relative, which keeps errors short."""
        loaded = read_watches()
        root = Settings().watches_file.parent
        samples = (
            samples_in(root)
            if sample_files is None
            else [each for name in sample_files for each in read_manifests(root / name)]
        )
        return cls(loaded.watches, loaded.warnings, tuple(crds_in(root)), tuple(samples))


def read_watches() -> Loaded:
    settings = Settings()
    if not settings.watches_file.exists():
        raise UserError(
            f"there is no watches.yaml in {settings.project}; "
            "go to an operator's folder, or make one with `rolecall init`"
        )
    return load_watches(settings.watches_file, settings.lookup, settings.env)
