import sys

from abtest.cli import program

sys.exit(program())
