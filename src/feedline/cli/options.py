"""The arguments that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

DATA_HELP = "A catalogue name, a file, a folder, a pattern of shards, or an address such as s3://bucket/data."

Data = Annotated[str, Argument(metavar="DATA", help=DATA_HELP, show_default=False)]
Split = Annotated[str | None, Option(help="The split to use.  [default: train, or the only one]")]
Splits = Annotated[list[str] | None, Option("--split", help="Only this split. May be repeated.")]
Root = Annotated[Path | None, Option(help="The folder with a catalogue entry's files.  [default: the cache]")]
Download = Annotated[bool, Option(help="Whether to fetch what is missing of a catalogue entry.")]
Truncated = Annotated[bool, Option("--truncated", help="Accept image files that end early.")]
Preset = Annotated[
    str,
    Option(
        "--preset",
        "--transform",
        help="A chain of fl.presets, such as cifar10, imagenet, deit, ssd or yolo; 'auto' for a crop and flip "
        "that suit the images; 'none'; or your own, as file.py:name or as 'T.Resize(64), T.RandomCrop(56)'.",
    ),
]
Size = Annotated[int | None, Option(min=1, max=4096, help="The side of the chain's output, in pixels.")]
Seed = Annotated[int, Option(min=0, help="Decides every random choice.")]
Json = Annotated[bool, Option("--json", help="Print the figures as JSON.")]
