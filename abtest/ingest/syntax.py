"""A user's expression as a tree."""

import logging
from typing import Any

import sqlglot
from sqlglot import exp

from abtest.errors import KeyPath, refusal
from abtest.ingest.reader import Reader

MOST_CHARACTERS = 5000

# sqlglot logs a warning, on the user's terminal, for each statement that it only half parses.
logging.getLogger("sqlglot").setLevel(logging.CRITICAL)

Node = Any  # sqlglot's nodes hold their children untyped.


def parse(reader: Reader, text: str, key: KeyPath) -> Node:
    if len(text) > MOST_CHARACTERS:
        raise refusal(f"is over {MOST_CHARACTERS:,} characters, the limit.", *key)
    try:
        statements = sqlglot.parse(text, read="duckdb")
    except Exception:  # Odd input also makes sqlglot raise errors that are not its own.
        statements = []
    if len(statements) != 1 or not statements[0] or isinstance(statements[0], exp.Alias):
        raise reader.no_column(text, key, ", and that is not one SQL expression either")
    return statements[0].transform(_date_as_cast)


def _date_as_cast(node: Node) -> Node:
    is_date = isinstance(node, exp.Date) and node.this and not node.args.get("zone")
    return exp.Cast(this=node.this, to=exp.DataType.build("date")) if is_date else node


def branches_of(node: Node) -> list[Node]:
    """The operands of a node that gives one of them. Any other node has none."""
    if isinstance(node, exp.Paren):
        found = [node.this]
    elif isinstance(node, exp.Coalesce | exp.Least | exp.Greatest):
        found = [node.this, *node.expressions]
    elif isinstance(node, exp.Nullif):
        found = [node.this, node.expression]
    elif isinstance(node, exp.If):
        found = [node.args.get("true"), node.args.get("false")]
    elif isinstance(node, exp.Case):
        found = [*(arm.args.get("true") for arm in node.args["ifs"]), node.args.get("default")]
    else:
        found = []
    return [branch for branch in found if branch is not None]
