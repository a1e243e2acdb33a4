"""``deteval view``: the report's page for a whole set, served to a browser."""

from __future__ import annotations

import argparse
import os
from contextlib import closing

from deteval._report.analyses import model_names
from deteval._report.explorer.data import Explorer
from deteval._utils import parallel
from deteval._utils.extras import import_extra
from deteval.cli.output import emit
from deteval.cli.page_options import add_page_options, page_settings, shown_paths, with_verdicts
from deteval.cli.page_tracks import evaluate_for_page
from deteval.cli.terminal import print_message

EXAMPLES = """\
  deteval view gt.json dt.json --images val2017
  deteval view gt.json old.json new.json --images val2017 --port 0

On a remote machine, log in with 'ssh -L 8420:localhost:8420 SERVER' first."""
USUAL = "--images --port --host --names --score --slice-by --iou-type --classes"
_NOT_ENCRYPTED = (
    "The address and the pictures cross the network unencrypted. Where others can listen, leave "
    "out --host and use ssh -L."
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    server = parser.add_argument_group("server")
    server.add_argument(
        "--port",
        type=int,
        default=8420,
        metavar="N",
        help="the port, or 0 for any free one; default: 8420",
    )
    server.add_argument(
        "--host",
        default="127.0.0.1",
        metavar="ADDRESS",
        help="where to listen; default: 127.0.0.1, which only this machine reaches",
    )
    server.add_argument(
        "--allow-host", nargs="+", default=[], metavar="NAME", help="other names to answer to"
    )
    add_page_options(parser)


def run(arguments: argparse.Namespace) -> int:
    server = import_extra("deteval._report.server", "view")
    paths, settings = shown_paths(arguments), page_settings(arguments)
    with server.listen(arguments.host, arguments.port) as listener:
        hosts = server.host_names(listener, arguments.host, arguments.allow_host)
        results, settings = evaluate_for_page(arguments, paths, settings)
        settings = with_verdicts(arguments, paths, results, settings)
        names = model_names(results, arguments.names)
        known = filter(os.path.isdir, results[0].matches.truth.metadata.image_folders)
        with parallel.using(arguments.threads):
            explorer = Explorer(results, settings)
            folders = [arguments.images] if arguments.images else known
            pictures = [explorer.picture_folder(folder) for folder in folders]
            site = server.Site(explorer, names, arguments.title, pictures)
        with closing(site):
            if settings.strict:
                site.wait()
            if not server.is_loopback(listener):
                print_message("warning", _NOT_ENCRYPTED)
            address = f"http://{hosts[0]}:{listener.getsockname()[1]}/{site.token}/"
            emit("-", f"Open {address} (Ctrl-C stops it)\n")
            server.serve(site.application(hosts), listener)
    return 0
