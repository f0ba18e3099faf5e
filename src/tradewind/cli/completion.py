"""Completion in the shell."""

from contextlib import suppress

import click
from click.shell_completion import CompletionItem, get_completion_class
from click.types import StringParamType

from tradewind import settings


class DagId(StringParamType):
    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> list[CompletionItem]:
        """From the store as it is: a key press evaluates no file, sets no site up and shows no error."""
        from tradewind.store import dags
        from tradewind.store.database import Store

        with suppress(Exception):
            current = settings.current()
            if current.state_folder.exists() or current.is_set("database", "sql_alchemy_conn"):
                with Store(current).read() as db:
                    ids = [each.spec.dag_id for each in dags.outlines(db) if each.present]
                return [CompletionItem(each) for each in ids if each.startswith(incomplete)]
        return []


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(ctx: click.Context, shell: str) -> None:
    """Print the script that completes commands, options and DAG ids.

    \b
    bash: eval "$(tradewind completion bash)"    in ~/.bashrc
    zsh:  eval "$(tradewind completion zsh)"     in ~/.zshrc, after compinit
    fish: tradewind completion fish | source     in ~/.config/fish/config.fish
    """
    completer = get_completion_class(shell)
    assert completer is not None
    click.echo(completer(ctx.find_root().command, {}, "tradewind", "_TRADEWIND_COMPLETE").source())
