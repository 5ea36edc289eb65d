"""The commands. Each imports Numba and scikit-learn late, to keep --help quick."""

import typer

from gputree.cli.bench import bench
from gputree.cli.demo import demo
from gputree.cli.evaluate import evaluate
from gputree.cli.info import info
from gputree.cli.predict import predict
from gputree.cli.show import show
from gputree.cli.train import train

app = typer.Typer(
    help="Decision trees and forests for large tables, on a GPU or a CPU.",
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (train, predict, evaluate, show, bench, demo, info):
    app.command()(command)
