"""The `sp` command."""

import pkgutil

import click

_COMMANDS = {
    "run": "run:run",
    "schedule": "schedule:schedule",
    "check": "check:check",
    "explain": "explain:explain",
    "console": "console:console",
    "state": "state:state",
    "dead-letters": "dead_letters:dead_letters",
    "connections": "connections:connections",
    "versions": "versions:versions",
    "backup": "backup:backup",
    "restore": "backup:restore",
}


class _Commands(click.Group):
    """Imports only the command that is used, so that `sp run` starts quickly."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        home = _COMMANDS.get(cmd_name)
        return pkgutil.resolve_name(f"sp.cli.{home}") if home else None


@click.group(cls=_Commands)
@click.version_option(package_name="sp-stream")
def main() -> None:
    """A stateful stream processor that lives inside a Python process."""
