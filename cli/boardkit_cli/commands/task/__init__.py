"""`task …`: the life of a task, one step for each command."""

import typer

from boardkit_cli.commands.task import actions, views

task = typer.Typer(help="Add, claim, finish and inspect tasks.", no_args_is_help=True)
task.command()(actions.add)
task.command("list")(views.list_tasks)
task.command()(views.show)
task.command()(views.result)
for name in ("claim", "renew", "done", "fail", "release", "resolve", "cancel", "retry", "reassign"):
    task.command()(getattr(actions, name))
