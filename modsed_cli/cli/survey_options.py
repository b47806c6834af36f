"""What `detect`, `labels` and `summary` share."""

from typing import Annotated

from typer import Option

TimePattern = Annotated[
    str | None, Option(metavar="PATTERN", help="How paths give the time, such as %d-%m-%Y_%Hh%M, if it is unusual.")
]
Timezone = Annotated[
    str | None, Option(metavar="ZONE", help="Give clock times in this zone, such as Europe/Paris or UTC+2.")
]
RecorderTimezone = Annotated[
    str | None, Option(metavar="ZONE", help="The recorders' zone, where files do not say; by default --timezone.")
]
Replace = Annotated[bool, Option("--force", help="Replace files that were edited, or are not modsed's.")]
