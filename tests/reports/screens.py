"""Reading what a terminal would show."""

import io

from rich.console import Console


def shown(page, width=80):
    console = Console(file=io.StringIO(), width=width, highlight=False)
    console.print(page)
    return console.file.getvalue()


def lines(page, width=80):
    return [" ".join(line.split()) for line in shown(page, width).splitlines()]
