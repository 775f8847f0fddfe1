"""The command line: finds the commands, and turns expected failures into messages."""

import atexit
import gc
import importlib
import io
import pkgutil
import signal
import sys
from typing import Any

import click

from bananarig import commands
from engine.errors import InputError
from firmware_sim.errors import SimulatorError
from rigs.errors import RigError


class _Commands(click.Group):
    def main(self, *arguments: Any, **options: Any) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):  # its encoding may lack some letters of a name
            sys.stdout.reconfigure(errors="backslashreplace")
        return super().main(*arguments, **options)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [found.name for found in pkgutil.iter_modules(commands.__path__)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        return importlib.import_module(f"{commands.__name__}.{cmd_name}").command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (InputError, RigError, SimulatorError) as error:
            raise click.ClickException(str(error)) from error
        except MemoryError as error:
            raise click.ClickException("There is not enough memory. Try fewer or smaller images.") from error
        except BrokenPipeError:
            raise  # click ends quietly when the reader of our output has gone
        except OSError as error:
            where = f"{error.filename}: " if error.filename else ""
            raise click.ClickException(f"{where}{error.strerror or error}") from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="bananarig")
def cli() -> None:
    """Teach a computer an object in a minute. Start with: bananarig demo"""


def main() -> None:
    # Importing numba makes very many lasting objects; sweeping them often, and at exit, slows short commands.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    # Being told to stop unwinds like Ctrl-C, so that lights go off and the motor stops.
    for name in ("SIGTERM", "SIGHUP", "SIGBREAK"):
        number = getattr(signal, name, None)
        if number is not None and signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    cli(prog_name="bananarig")
