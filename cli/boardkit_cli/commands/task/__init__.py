"""`task …`: the life of a task, one step for each command."""

import typer

from boardkit_cli.commands.task import actions, views


def register(app: typer.Typer) -> None:
    group = typer.Typer(help="Add, claim, finish and inspect tasks.", no_args_is_help=True)
    group.command()(actions.add)
    group.command("list")(views.list_tasks)
    group.command()(views.show)
    group.command()(views.result)
    for name in ("claim", "renew", "done", "fail", "release", "resolve", "retry", "reassign"):
        group.command()(getattr(actions, name))
    app.add_typer(group, name="task", rich_help_panel="Posts and tasks")
