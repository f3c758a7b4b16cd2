"""The right to change a saved model, for the commands that do so."""

import argparse
from collections.abc import Iterator
from contextlib import closing, contextmanager

from koil._cli.configure import load_model, require_replayed
from koil._persistence.disk import exclusive
from koil._serve.journal import read_unsaved
from koil._serve.scribe import ROWS, Scribe


@contextmanager
def amending(args: argparse.Namespace) -> Iterator[Scribe]:
    """Lock and load MODEL, with the rows that a killed `koil score` had answered."""
    with exclusive(args.model):
        entries, is_foreign, _ = read_unsaved(args.model)
        if is_foreign or any(entry.kind != ROWS for entry in entries):
            require_replayed(args.model)
        with closing(Scribe(args.model, *load_model(args, args.model))) as scribe:
            if entries:
                scribe.recover(entries)
            yield scribe
