"""Every command and option. argparse, as it starts in a quarter of Typer's time."""

import argparse
from datetime import date
from pathlib import Path

from abtest import __version__

VERDICTS = (
    "invalid",
    "do_not_ship",
    "ship",
    "keep_running",
    "no_effect",
    "inconclusive",
    "different",
)


def parser() -> argparse.ArgumentParser:
    root = argparse.ArgumentParser(
        prog="abtest",
        description="A/B test analysis from one YAML spec to a decision and a report.",
        epilog="Exit status: 0 done, 1 a spec or its data was refused, 2 usage, 3 a gate.",
    )
    root.add_argument("--version", action="version", version=f"abtest {__version__}")
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")

    root.set_defaults(root=None)

    def command(name: str, summary: str, specs: str | None = None) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if specs == "many":
            about = "spec files, or folders of them (default: experiments)"
            added.add_argument("specs", nargs="*", type=Path, metavar="SPEC", help=about)
        elif specs == "one":
            added.add_argument("spec", type=Path, metavar="SPEC", help="a spec file")
        if specs:
            added.add_argument(
                "--root", type=_folder, metavar="DIR", help="refuse any file outside this folder"
            )
        return added

    run = command("run", "analyse experiments and write their reports", "many")
    run.add_argument(
        "--out",
        type=Path,
        default=Path("reports"),
        metavar="DIR",
        help="where reports go (default: reports)",
    )
    run.add_argument(
        "--templates", type=Path, metavar="DIR", help="Jinja blocks that override the built-in ones"
    )
    run.add_argument(
        "--check", action="store_true", help="write nothing; exit 3 if a report would differ"
    )
    run.add_argument(
        "--fail-on",
        type=_verdicts,
        action="extend",
        default=[],
        metavar="VERDICTS",
        help="exit 3 on these, such as invalid,do_not_ship",
    )
    run.add_argument("--reopen", action="store_true", help="recompute decided reports")
    run.add_argument(
        "--changed", metavar="REF", help="only the specs affected by changes since this git ref"
    )
    validate = command("validate", "check specs, without their data", "many")
    validate.add_argument(
        "--data", action="store_true", help="also check the data's columns and cells"
    )
    init = command("init", "write a first spec for a data file")
    init.add_argument("data", type=Path, metavar="DATA", help="a data file")
    init.add_argument(
        "tables", nargs="*", type=Path, metavar="TABLE", help="files of events, such as orders"
    )
    init.add_argument("--sheet", metavar="NAME", help="the sheet to read, if DATA is a workbook")
    init.add_argument(
        "--out",
        type=Path,
        default=Path("experiments"),
        metavar="DIR",
        help="where the spec goes (default: experiments)",
    )
    plan = command("plan", "the units and days needed, or the effect that can be detected", "one")
    plan.add_argument(
        "--power", type=_share, default=0.8, help="the chance of finding the effect (default: 80%%)"
    )
    plan.add_argument(
        "--data", type=Path, metavar="FILE", help="historical data, in place of the spec's"
    )
    plan.add_argument(
        "--baseline", type=_number, help="the primary metric's value, in place of data"
    )
    plan.add_argument(
        "--sd", type=_positive, help="its standard deviation, unless it is a conversion"
    )
    plan.add_argument(
        "--units", type=_positive, help="the total units to find the detectable effect for"
    )
    plan.add_argument(
        "--daily-units", type=_positive, metavar="UNITS", help="new units a day, over all variants"
    )
    calibrate = command(
        "calibrate", "measure the false-positive rate on the spec's own data", "one"
    )
    calibrate.add_argument(
        "--splits", type=_splits, default=1000, help="random re-splits (default: 1000)"
    )
    calibrate.add_argument("--seed", type=_seed, default=0, help="of the re-splits (default: 0)")
    diff = command("diff", "compare rules, verdicts and numbers, as a Markdown comment", "named")
    diff.add_argument("old", metavar="OLD", help="a folder of reports, or a git ref")
    diff.add_argument("new", type=Path, metavar="NEW", help="a folder of reports")
    diff.add_argument(
        "--specs",
        type=Path,
        default=Path("experiments"),
        metavar="DIR",
        help="where the specs are, besides those that reports name (default: experiments)",
    )
    learn = command("learn", "fit a prior for each metric from finished reports")
    learn.add_argument(
        "reports",
        nargs="?",
        type=Path,
        default=Path("reports"),
        metavar="REPORTS",
        help="a folder of reports (default: reports)",
    )
    learn.add_argument("--tag", metavar="TAG", help="only the experiments with this tag")
    check_engine = command("check-engine", "check that a server computes what abtest expects")
    check_engine.add_argument("connection", metavar="CONNECTION", help="a URL, or '${VARIABLE}'")
    sql = command("sql", "print the SQL that a run uses", "one")
    command("schema", "print the JSON Schema of a spec")
    for dated in (run, sql):
        dated.add_argument(
            "--as-of", type=_day, metavar="DATE", help="the last day of data to read"
        )
    for listed in (plan, calibrate, diff, learn):
        listed.add_argument("--json", action="store_true", help="print JSON")
    return root


def _folder(text: str) -> Path:
    if not (text and Path(text).is_dir()):
        raise argparse.ArgumentTypeError(f'"{text}" is not a folder')
    return Path(text)


def _day(text: str) -> date:
    from abtest.spec.values import read_date

    try:
        return read_date(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _number(text: str) -> float:
    from abtest.spec.values import read_number

    try:
        return read_number(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _positive(text: str) -> float:
    if (number := _number(text)) <= 0:
        raise argparse.ArgumentTypeError("must be above zero")
    return number


def _share(text: str) -> float:
    if not 0.5 <= (share := _number(text)) < 1:
        raise argparse.ArgumentTypeError("must be from 0.5 to below 1, like 0.9 or 90%")
    return share


def _splits(text: str) -> int:
    if not (text.isdecimal() and 100 <= int(text) <= 100_000):
        raise argparse.ArgumentTypeError("must be a whole number from 100 to 100000")
    return int(text)


def _seed(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError("must be a whole number")
    return int(text)


def _verdicts(text: str) -> list[str]:
    names = [name.strip().lower().replace("-", "_") for name in text.split(",")]
    for name in names:
        if name not in VERDICTS:
            raise argparse.ArgumentTypeError(f'"{name}" is not one of: {", ".join(VERDICTS)}')
    return names
