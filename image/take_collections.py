"""Unpack some collections from the `ansible` wheel: take_collections.py WHEEL FOLDER NAME..."""

import sys
from zipfile import ZipFile


def main(wheel: str, folder: str, *names: str) -> None:
    with ZipFile(wheel) as bundle:
        for name in names:
            root = f"ansible_collections/{name.replace('.', '/')}/"
            unused = (f"{root}tests/", f"{root}docs/")
            files = [file for file in bundle.namelist() if file.startswith(root)]
            if not files:
                sys.exit(f"{wheel} has no collection called {name}")
            bundle.extractall(folder, [file for file in files if not file.startswith(unused)])


if __name__ == "__main__":
    main(*sys.argv[1:])
