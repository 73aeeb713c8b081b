"""The `patchcodec` command. Each subcommand is the `command` of the module with its name."""

import os
from importlib import import_module

import click

_EVERYDAY = ("encode", "decode", "denoise", "view", "info", "verify")
COMMANDS = (*_EVERYDAY, "train", "report", "bench", "eigen", "axes")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"patchcodec.cli.{cmd_name}").command if cmd_name in COMMANDS else None


@click.group(cls=_Commands)
@click.version_option(package_name="patchcodec")
@click.pass_context
def main(context: click.Context) -> None:
    """An image codec and denoiser built on principal component analysis."""
    if context.invoked_subcommand in _EVERYDAY:  # they use their own threads, and BLAS's are slow to start
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
