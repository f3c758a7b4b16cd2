"""`koil stream`: a model between Kafka's topics of events, labels and verdicts."""

import argparse
import re
from contextlib import closing, nullcontext
from functools import partial
from pathlib import Path

from koil._cli import serve
from koil._cli.console import StopRequest
from koil._extras import require

DESCRIPTION = """\
Read {"id", "record"} and {"id", "label"} from Kafka in order of time, and write a
verdict for each event. The offsets are kept with MODEL, so after a kill every message
has counted once. MODEL is saved as it learns, and on Ctrl-C, SIGTERM or SIGHUP."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("Kafka").add_argument
    add("--brokers", metavar="HOST:PORT", help="one or several, with commas between")
    add("--events", metavar="TOPIC", required=True)
    add("--labels", metavar="TOPIC", help="keyed as their events were")
    add("--verdicts", metavar="TOPIC", help="leave it out if scorers write them")
    add("--dead-letters", metavar="TOPIC", help="default: EVENTS.dead")
    add(
        "--properties",
        type=Path,
        metavar="FILE",
        help="librdkafka's settings as lines of name=value, such as for TLS and SASL",
    )
    add(
        "--share",
        type=share,
        metavar="I/N",
        help="learn only from every Nth partition, as the Ith of N learners",
    )
    parser.add_argument(
        "--port",
        type=serve.port,
        help="also answer as koil serve does, with /health and /metrics; 0 for any",
    )
    serve.add_serving_options(parser)


def share(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d+)/(\d+)", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise argparse.ArgumentTypeError(f"{text} is not like 1/4, 2/4, 3/4 or 4/4")
    return int(found[1]) - 1, int(found[2])


def run(args: argparse.Namespace) -> int:
    for module in ("confluent_kafka", *serve.MODULES):
        require(module, extra="kafka")
    from koil._kafka.clients import Topics, read_properties
    from koil._kafka.drivers import LearningDriver, ScoringDriver, Share
    from koil._serve.app import App
    from koil._serve.guard import Guard
    from koil._serve.server import find_address, listen, run_until_stopped, url_of

    dead_letters = args.dead_letters or f"{args.events}.dead"
    topics = Topics(args.events, args.labels, args.verdicts, dead_letters)
    properties = read_properties(args.properties) if args.properties else {}
    if args.brokers:
        properties["bootstrap.servers"] = args.brokers
    _check(args, [topic for topic in topics if topic is not None], properties)
    guard = Guard.from_environment(args.host)
    address = None if args.port is None else find_address(args.host, args.port, guard)
    learner = (
        None
        if args.read_only
        else LearningDriver(properties, topics, Share(*args.share or ()))
    )
    with (
        serve.logging_to_console(),
        StopRequest() as stop,
        closing(learner or ScoringDriver(properties, topics)) as driver,
        serve.open_model(args, learner) as model,
        listen(*address) if address else nullcontext() as listener,
    ):
        where = f", and serving on {url_of(listener)}" if listener else ""
        print(f"Streaming {args.events} through {args.model}{where}", flush=True)
        jobs = [partial(driver.watch, model), partial(driver.run, model)]
        run_until_stopped(
            model, App(model, guard, driver), listener, stop.is_made, jobs
        )
    return 0


def _check(
    args: argparse.Namespace, topics: list[str], properties: dict[str, str]
) -> None:
    if "bootstrap.servers" not in properties:
        raise ValueError("Give --brokers, or bootstrap.servers in --properties.")
    for topic in topics:
        if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", topic):
            raise ValueError(f"{topic!r} cannot be the name of a topic.")
        if topics.count(topic) > 1:
            raise ValueError(f"The topic {topic!r} is named twice; each has one use.")
    if args.read_only and (args.labels or args.share or not args.verdicts):
        raise ValueError(
            "--read-only needs --verdicts, and takes neither --labels nor --share: it "
            "learns nothing, and its consumer group shares out the partitions."
        )
