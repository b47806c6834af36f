"""Options of the commands that read label files."""

from typing import Annotated

from typer import Option

LabelColumn = Annotated[
    str | None, Option("--label-column", metavar="COLUMN", help="The labels' column: its heading, or its number.")
]
OnsetColumn = Annotated[str | None, Option("--onset-column", metavar="COLUMN", help="When each event starts.")]
OffsetColumn = Annotated[str | None, Option("--offset-column", metavar="COLUMN", help="When each event ends.")]
DurationColumn = Annotated[str | None, Option("--duration-column", metavar="COLUMN", help="How long each event lasts.")]
FileColumn = Annotated[str | None, Option("--file-column", metavar="COLUMN", help="Which recording each row is for.")]
ModelLabels = Annotated[bool, Option("--model-labels", help="Also read detections that nobody has corrected.")]
