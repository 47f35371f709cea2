"""The command line of a recipe: `--data`, `-o` and every option of `train`."""

import sys
from pathlib import Path

import click

from keras_in2i.cli import options


def recipe(run: str) -> options.Function:
    """Make a function of `data`, `run` and `config` a command, with its module's text as help."""

    def decorate(function: options.Function) -> click.Command:
        command: click.Command = options.together(
            click.command(
                cls=options.Command,
                context_settings=options.CONTEXT,
                help=sys.modules[function.__module__].__doc__,
            ),
            click.option(
                "--data",
                type=click.Path(exists=True, file_okay=False, path_type=Path),
                help="The data's top folder, or its parent.",
            ),
            click.option(
                "-o",
                "--output",
                "run",
                default=run,
                type=click.Path(path_type=Path),
                show_default=True,
                help="Where to write.",
            ),
            options.config_options,
        )(function)
        return command

    return decorate
