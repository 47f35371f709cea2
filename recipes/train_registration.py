"""One matcher for colour against thermal, depth and NIR. This makes the three `rgb-*` presets.

    python recipes/train_registration.py --data DIR

DIR holds aligned pairs in roadscene/train/{rgb,thermal}, nyu/train/{rgb,depth} and epfl/nirscene1.
About half an hour on two cores; the scores are in docs/results.md.
"""

from pathlib import Path

import click

import keras_in2i
from aligned_pairs import LAYOUTS, as_dataset, misaligned, split
from archives import card
from keras_in2i import Config
from keras_in2i.cli.recipe import recipe
from keras_in2i.errors import UsageError


@recipe("runs/registration")
@click.option(
    "--sensor",
    "sensors",
    multiple=True,
    type=click.Choice(list(LAYOUTS)),
    help="Train on these alone. Default: all three.",
)
def main(data: Path | None, run: Path, config: Config, sensors: tuple[str, ...]) -> None:
    if data is None:
        raise UsageError("Give --data: a folder with the aligned pairs that --help describes.")
    parts = [split(data, sensor) for sensor in sensors or LAYOUTS]
    training, validation = (
        {k: v for pairs in side for k, v in pairs.items()} for side in zip(*parts, strict=True)
    )
    config = config.with_defaults(method="match", steps=10000)
    keras_in2i.train(
        as_dataset(training),
        run,
        config,
        test=misaligned(validation, roughness=2),
        notes=card("registration"),
    )


if __name__ == "__main__":
    main()
