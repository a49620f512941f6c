"""The commands and their options. Nothing heavy is imported here, so that `--help` is quick."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Exit, Option, Typer

from feedline import __version__
from feedline.cli import options
from feedline.cli.options import Data, Download, Json, Preset, Root, Seed, Size, Split, Splits, Truncated
from feedline.cli.sources import DataArgument

# Plain help: Rich's would double the time to start, and reads brackets as markup.
app = Typer(
    add_completion=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
cache_app = Typer(rich_markup_mode=None)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"feedline {__version__}")
        raise Exit


@app.callback()
def feedline(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Look at a data set, check it, split it over clients, and time its loading."""


@app.command("list")
def list_(json: Json = False) -> None:
    """List the data sets of the catalogue."""
    from feedline.cli.catalogue import list_entries

    list_entries(json)


@app.command()
def download(
    name: Annotated[str, Argument(metavar="NAME", help="A name from 'feedline list'.", show_default=False)],
    root: Root = None,
    split: Splits = None,
    mirror: Annotated[str | None, Option(help="An address of your own with the files under it.")] = None,
    json: Json = False,
) -> None:
    """Fetch what is missing of a catalogue entry."""
    from feedline.cli.catalogue import download

    download(name, root, split or [], mirror, json)


@app.command()
def inspect(
    data: Data,
    split: Split = None,
    sample: Annotated[
        int | None,
        Option(
            min=0,
            help="How many rows to measure; 0 for all.  [default: all small arrays, 2,000 images, 20,000 documents]",
        ),
    ] = None,
    tokenizer: Annotated[
        str, Option(help="For documents: words, characters, or a Hugging Face tokenizer's name or folder.")
    ] = "words",
    length: Annotated[int, Option(min=2, help="For documents: the tokens in a packed row.")] = 2048,
    root: Root = None,
    download: Download = True,
    truncated: Truncated = False,
    json: Json = False,
) -> None:
    """Show columns, sizes, class balance, channel statistics and lengths."""
    from feedline.cli.inspect import inspect

    inspect(DataArgument(data, root, download, truncated), split, sample, tokenizer, length, json)


@app.command()
def check(
    data: Data,
    split: Splits = None,
    allow_duplicates: Annotated[bool, Option("--allow-duplicates", help="List them, but pass.")] = False,
    root: Root = None,
    download: Download = True,
    truncated: Truncated = False,
    json: Json = False,
) -> int:
    """Find unreadable files, duplicates, and targets that do not fit.

    Decodes every image of every split, compares their bytes, and holds boxes and masks against them. Exits
    with 1 if it finds anything.
    """
    from feedline.cli.check import check

    return check(DataArgument(data, root, download, truncated), split or [], allow_duplicates, json)


@app.command()
def preview(
    data: Data,
    preset: Preset = "auto",
    out: Annotated[Path, Option("--out", "-o", help="The picture to write.")] = Path("feedline-preview.png"),
    count: Annotated[int, Option(min=1, max=1000, help="How many samples to show.")] = 24,
    views: Annotated[int, Option(min=0, max=15, help="How many augmented views follow each.")] = 3,
    size: Size = None,
    seed: Seed = 0,
    split: Split = None,
    root: Root = None,
    download: Download = True,
    truncated: Truncated = False,
) -> None:
    """Draw a contact sheet of augmented samples."""
    from feedline.cli.preview import preview

    preview(DataArgument(data, root, download, truncated), split, preset, size, count, views, seed, out)


@app.command()
def partition(
    data: Data,
    scheme: Annotated[
        str | None,
        Option(
            help="iid, dirichlet, dirichlet-per-client, dirichlet-two-level, classes, shards, continuous, "
            "by-column or silos.  [default: dirichlet with --alpha, classes with --per-client, the data's own "
            "clients without --clients, and otherwise iid]"
        ),
    ] = None,
    clients: Annotated[int | None, Option("--clients", "-n", min=1, help="How many.  [default: 100]")] = None,
    alpha: Annotated[float | None, Option(help="Dirichlet's concentration: smaller is more skewed.")] = None,
    per_client: Annotated[int | None, Option(min=1, help="Classes or shards for each client.")] = None,
    min_size: Annotated[int | None, Option(min=0, help="The fewest rows that a client may have.")] = None,
    sizes: Annotated[str | None, Option(help="A law for the sizes, such as linear or lognormal:0.8.")] = None,
    by: Annotated[str | None, Option(help="The column of labels.  [default: label]")] = None,
    column: Annotated[str | None, Option(help="The column of owners.  [default: client]")] = None,
    extra: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="Another argument of the scheme, such as balance=true."),
    ] = None,
    seed: Annotated[int | None, Option(min=0, help="Decides the split.  [default: 0]")] = None,
    load: Annotated[Path | None, Option(help="Show a saved split instead of making one.")] = None,
    save: Annotated[Path | None, Option(help="Write the split, for fl.Clients.load: .npz or .json.")] = None,
    plot: Annotated[Path | None, Option(help="Write a picture of it: .png, .pdf or .svg.")] = None,
    split: Split = None,
    root: Root = None,
    download: Download = True,
    json: Json = False,
) -> None:
    """Split a data set over federated clients."""
    from feedline.cli.partition import partition

    given = {
        "num_clients": clients,
        "alpha": alpha,
        "per_client": per_client,
        "min_size": min_size,
        "sizes": sizes,
        "by": by,
        "column": column,
        "seed": seed,
    }
    partition(DataArgument(data, root, download), split, scheme, given, extra or [], load, save, plot, json)


@app.command()
def prepare(
    data: Data, split: Splits = None, root: Root = None, download: Download = True, json: Json = False
) -> None:
    """Fetch, parse and list the data ahead of training."""
    from feedline.cli.prepare import prepare

    prepare(DataArgument(data, root, download), split or [], json)


@app.command()
def bench(
    data: Data,
    preset: Preset = "auto",
    size: Size = None,
    batch_size: Annotated[int, Option(min=1, help="Samples in a batch.")] = 128,
    seconds: Annotated[float, Option(min=0.01, help="How long to time each kind of epoch.")] = 3.0,
    threads: Annotated[int | None, Option(min=1, help="The loader's threads.  [default: one a CPU]")] = None,
    cache: Annotated[bool, Option(help="Whether decoded pixels may be kept in memory.")] = True,
    framework: Annotated[str, Option(help="Whose tensors to make, such as torch.")] = "numpy",
    split: Split = None,
    root: Root = None,
    download: Download = True,
    truncated: Truncated = False,
    json: Json = False,
) -> None:
    """Time the loading of your data, and find what limits it."""
    from feedline.cli.bench import bench

    settings = {"threads": threads, "cache": cache and "auto", "framework": framework}
    bench(
        DataArgument(data, root, download, truncated),
        split,
        preset,
        size,
        batch_size,
        seconds,
        settings,
        json,
    )


@app.command()
def demo(
    data: Annotated[
        str | None, Argument(metavar="[DATA]", help=f"{options.DATA_HELP}  [default: scikit-learn's digits]")
    ] = None,
    clients: Annotated[
        int | None, Option("--clients", "-n", min=1, help="How many.  [default: 100, or fewer]")
    ] = None,
    alpha: Annotated[float, Option(help="Dirichlet's concentration: smaller is more skewed.")] = 0.5,
    rounds: Annotated[int, Option(min=1, help="Rounds of averaging, of ten clients each.")] = 100,
    out: Annotated[Path, Option("--out", "-o", help="The folder for the two pictures.")] = Path(),
    seed: Seed = 0,
    root: Root = None,
    download: Download = True,
    truncated: Truncated = False,
    json: Json = False,
) -> None:
    """Train a small model by federated averaging."""
    from feedline.cli.demo import demo

    source = None if data is None else DataArgument(data, root, download, truncated)
    demo(source, clients, alpha, rounds, seed, out, json)


# Parsing stops at the script's name, so that its own options reach it untouched.
@app.command(
    context_settings={
        "allow_extra_args": True,
        "allow_interspersed_args": False,
        "ignore_unknown_options": True,
        "help_option_names": ["--help"],
    },
    options_metavar="[OPTIONS] (SCRIPT | -m MODULE) [ARGUMENTS]...",
)
def run(
    context: Context,
    threads: Annotated[int | None, Option(min=1, help="Threads that render for each loader.")] = None,
    cache: Annotated[
        str | None, Option(help="Memory for decoded images: 'auto', 'off' or a size such as 8GB.")
    ] = None,
) -> None:
    """Run a PyTorch script, unchanged, with the drop-in as its DataLoader."""
    from feedline.cli.run import run

    run(context.args, threads, cache)


app.add_typer(cache_app, name="cache")


@cache_app.callback(invoke_without_command=True)
def cache(context: Context, json: Json = False) -> None:
    """Show or clear the cache folder."""
    if context.invoked_subcommand is None:
        show(json)


@cache_app.command()
def show(json: Json = False) -> None:
    """Show where the cache is, and what it holds."""
    from feedline.cli.cache import show

    show(json)


@cache_app.command()
def clear(
    dry_run: Annotated[bool, Option("--dry-run", help="Only say what would go.")] = False, json: Json = False
) -> None:
    """Delete what Feedline can rebuild. Downloads stay."""
    from feedline.cli.cache import clear

    clear(dry_run, json)
