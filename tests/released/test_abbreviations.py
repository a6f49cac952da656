"""argparse takes any prefix that fits one flag alone, so a new flag can break a released one."""

import pytest

from xnnq.cli.parser import make_parser

RELEASED_FLAGS = {
    "compare": "--data --help --json --reference-target --target",
    "inspect": "--help --target",
    "quantize": "--activations --block-size --data --dtype "
    "--help --json --method --skip --target --weights",
    "run": "--help --output --profile --stream --target --threads",
    "trace": "--case --format --help --output --target",
}
NEEDED = {"compare": "a --data d", "inspect": "a", "quantize": "a b", "run": "a b", "trace": "a b"}
VALUES = {"--method": "mse", "--activations": "qint16", "--format": "npz"}
VALUES |= dict.fromkeys(["--dtype", "--weights"], "qcint4")
VALUES |= dict.fromkeys(["--help", "--json", "--profile", "--stream"], "")


@pytest.mark.parametrize("command", RELEASED_FLAGS)
def test_every_released_abbreviation_means_its_flag(command, capsys):
    parser, flags = make_parser(), RELEASED_FLAGS[command].split()

    def parsed(spelling, flag):
        words = f"{command} {NEEDED[command]} {spelling} {VALUES.get(flag, '7')}".split()
        try:
            return parser.parse_args(words)
        except SystemExit as stop:
            assert (flag, stop.code) == ("--help", 0), capsys.readouterr().err
            return capsys.readouterr().out

    for flag in flags:
        for prefix in (flag[:length] for length in range(3, len(flag))):
            if sum(other.startswith(prefix) for other in flags) == 1:
                assert parsed(prefix, flag) == parsed(flag, flag)
