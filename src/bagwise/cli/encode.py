"""``bagwise encode``: photographs, documents or proteins to a file of bags."""

from pathlib import Path
from types import SimpleNamespace
from typing import Annotated, Any

import typer

from bagwise.cli.data_options import DataOptions, with_data_options
from bagwise.cli.output import check_outputs, say
from bagwise.cli.scheduler import Scheduler, use_cluster


@with_data_options
def encode(
    source: Annotated[
        Path,
        typer.Argument(
            metavar="SOURCE",
            help="A folder of photographs or documents, or a FASTA file of proteins.",
        ),
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="The .npz file to write.")
    ],
    like: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Encode just as for this model or .npz file, so that the features match.",
        ),
    ] = None,
    scheduler: Scheduler = None,
    *,
    data_options: DataOptions,
) -> None:
    """Turn photographs, documents or proteins into bags, and save them with their encoder."""
    check_outputs(output, inputs=[source, like, *data_options.files])
    if output.suffix.lower() != ".npz":
        raise ValueError(f"The output must end in .npz, which can hold the encoder; not {output}.")

    from bagwise.encoders.sources import choose_encoder
    from bagwise.reading.write import write_contents

    choose_encoder(source)  # refuses what is not raw data before any of it is read
    model = None if like is None else SimpleNamespace(encoder_=_encoder_of(like))
    with use_cluster(scheduler):
        contents = data_options.read(source, model=model)
    bags = contents.bags
    if bags.encoder is None:
        raise ValueError(f"{source} was read as {contents.format}, which needs no encoding.")
    write_contents(contents, output)
    say(f"Instances are {bags.encoder.describe()}.")
    say(
        f"Wrote {len(bags):,} bags, {bags.n_instances:,} instances and {bags.n_features:,} "
        f"features to {output}."
    )
    if bags.encoder.learns and like is None:
        say(
            "The features were compressed to suit these bags. For other bags to match them, "
            f"encode those with --like {output}."
        )


def _encoder_of(path: Path) -> Any:
    from bagwise.persistence import load_model
    from bagwise.reading.read import read_bags

    is_bags = path.suffix.lower() == ".npz"
    encoder = read_bags(path)[0].encoder if is_bags else load_model(path).encoder_
    if encoder is None:
        raise ValueError(f"{path} holds no encoder: it was not made from raw data.")
    return encoder
