"""What the user says about the columns of their tables."""

from dataclasses import dataclass

from modsed_cli.core.caller import option


@dataclass(frozen=True)
class Columns:
    """Each is a heading, or a number from 1 up in a table with no header. The rest go by their usual names."""

    label: str | None = None
    onset: str | None = None
    offset: str | None = None
    file: str | None = None
    duration: str | None = None

    def given(self) -> dict[str, str]:
        return {meaning: str(name).strip() for meaning, name in vars(self).items() if name}


NO_COLUMNS = Columns()


def options(*meanings: str) -> str:
    """How to name these columns, for a message."""
    flags = [option(f"{meaning}_column") for meaning in meanings]
    listed = " and ".join(filter(None, (", ".join(flags[:-1]), flags[-1])))
    return f"{listed} (in a split of modsed.toml: {', '.join(f'{meaning}_column' for meaning in meanings)})"
