"""The short commands. Each imports what it needs, so that the quick ones stay quick."""

import json
from argparse import Namespace
from dataclasses import asdict

from abtest import formatting
from abtest.cli import DONE, REFUSED, terminal
from abtest.cli.names import Names
from abtest.cli.specs import load_file, spec_files
from abtest.errors import AbtestError
from abtest.root import require_inside_root


def validate(options: Namespace) -> int:
    status, names = DONE, Names()
    for file in spec_files(options.specs):
        try:
            loaded = load_file(file)
            names.claim(loaded.spec.name, file)
            if options.data:
                from abtest import runner

                with terminal.working(str(file)):
                    runner.check_data(loaded)
            terminal.say(f"{file}: ok")
        except AbtestError as error:
            terminal.refused(error)
            status = REFUSED
    return status


def sql(options: Namespace) -> int:
    from abtest import runner

    loaded = load_file(options.spec)
    with terminal.working(str(options.spec)):
        statements = runner.statements(loaded, runner.horizon_of(loaded.spec, options.as_of))
    queries = "\n\n".join(f"{statement};" for statement in statements)
    terminal.say(queries or "-- The plan has not started, so no data is read.")
    return DONE


def schema(options: Namespace) -> int:
    from abtest.spec.schema import json_schema

    terminal.say(json.dumps(json_schema(), indent=2))
    return DONE


def init(options: Namespace) -> int:
    from abtest.design.starter import write_starter

    with terminal.working(str(options.data)):
        path = write_starter(options.data, options.out, options.sheet, options.tables)
    terminal.say(f"Wrote {path}. Check its guesses, then run: abtest run")
    return DONE


def plan(options: Namespace) -> int:
    from abtest.design.planning import Request, plan_for

    require_inside_root(options.spec)
    request = Request(
        options.power,
        options.data,
        options.baseline,
        options.sd,
        options.units,
        options.daily_units,
    )
    with terminal.working(str(options.spec)):
        answer = plan_for(options.spec, request)
    if options.json:
        terminal.say(json.dumps(asdict(answer), indent=2))
        return DONE
    power, alpha = formatting.percent(answer.power, 4), formatting.number(answer.alpha, 6)
    terminal.say(f"{answer.name}: {answer.stopping} stopping, alpha {alpha}, {power} power")
    for name, it in answer.metrics.items():
        terminal.say(f"  {name}: baseline {formatting.value(it.baseline, it.format)}")
        if it.mde and it.units_by_variant:
            split = ", ".join(
                f"{units:,} in {variant}" for variant, units in it.units_by_variant.items()
            )
            days = f", about {formatting.count(it.days, 'day')}" if it.days else ""
            mde = formatting.size(it.mde, it.format)
            terminal.say(f"    To find {mde}: {it.units:,} units ({split}){days}.")
        if it.detectable_effect is not None:
            effect = formatting.difference(it.detectable_effect, it.format)
            lift = f" ({formatting.percent(it.detectable_lift, 3)})" if it.detectable_lift else ""
            terminal.say(
                f"    With {answer.given_units:,} units, the detectable effect is {effect}{lift}."
            )
        if it.note:
            terminal.say(f"    {it.note}")
    return DONE


def calibrate(options: Namespace) -> int:
    from abtest.design.calibration import calibrate_spec

    require_inside_root(options.spec)
    with terminal.working(str(options.spec)):
        answer = calibrate_spec(options.spec, options.splits, options.seed)
    if options.json:
        terminal.say(json.dumps(asdict(answer), indent=2))
        return DONE
    nominal = formatting.percent(answer.alpha / 2, 3)
    terminal.say(
        f"{answer.name}: false-positive rates over {answer.splits:,} random re-splits. "
        f"Each tail should be {nominal}."
    )
    rows = [["metric", "test", "falsely higher", "falsely lower", "either", ""]]
    for name, it in answer.metrics.items():
        rates = [
            "{} ({} to {})".format(*map(formatting.percent, (rate.rate, *rate.ci)))
            if rate
            else formatting.NOTHING
            for rate in (it.higher, it.lower, it.false_positives)
        ]
        rows.append([name, it.test or formatting.NOTHING, *rates, it.status.replace("_", " ")])
    terminal.table(rows)
    for name, it in answer.metrics.items():
        if it.advice:
            terminal.say(f"  {name}: {it.advice}")
    return DONE
