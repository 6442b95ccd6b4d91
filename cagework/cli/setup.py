"""`cagework setup`"""

import argparse


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--undo", action="store_true", help="restore the settings that setup found")


def run(arguments: argparse.Namespace) -> int:
    from cagework.host import setup

    changes = setup.undo() if arguments.undo else setup.apply()
    for name, before, after in changes:
        if name == "enabled":
            print(f"audit: turned {'on' if after else 'off'}")
        else:
            print(f"audit backlog: changed from {before} to {after}")
    if not changes:
        print(
            "nothing to undo" if arguments.undo else "nothing to change: audit is on, and its backlog is large enough"
        )
    return 0
