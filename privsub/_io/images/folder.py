"""Finding a large data set's files in the folder that a user names."""

from pathlib import Path

from privsub._io.archive import walk
from privsub._io.home import StrPath

_MAX_DEPTH = 12


class Folder:
    """The files under ``path``, shallowest first; ``remedy`` says how to get the data set."""

    def __init__(self, path: StrPath, remedy: str) -> None:
        self.root = Path(path).expanduser().resolve()
        self.remedy = remedy
        if self.root.is_file():
            raise NotADirectoryError(
                f"{path} is a file. Pass the data set's folder, after unpacking any archive."
            )
        if not self.root.is_dir():
            raise FileNotFoundError(f"The folder {path} does not exist. {remedy}")
        self.files = list(walk(self.root, _MAX_DEPTH))
        self._tables: dict[str, Path] = {}
        for file in self.ending(".txt", ".csv", ".tsv"):
            self._tables.setdefault(file.stem.casefold(), file)

    def ending(self, *suffixes: str) -> list[Path]:
        """The files whose names end in one of the lower-case suffixes."""
        return [file for file in self.files if file.name.lower().endswith(suffixes)]

    def table(self, stem: str) -> Path | None:
        """The text or CSV file of that name, if there is one."""
        return self._tables.get(stem.casefold())

    def lacks(self, what: str) -> FileNotFoundError:
        """The error for something that the folder must hold."""
        archives = [file.name for file in self.ending(".zip", ".7z", ".7z.001")]
        hint = f"If it is inside {', '.join(archives[:3])}, unpack that first. " * bool(archives)
        return FileNotFoundError(f"{self.root} holds no {what}. {hint}{self.remedy}")
