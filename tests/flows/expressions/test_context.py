import json

import pytest

from rigci.flows.errors import InputError
from rigci.flows.expressions.context import Context, truth
from rigci.flows.expressions.syntax import parse, parse_condition, spell

KNOWN = {
    "matrix": {"soc": "SM8650", "chip": {"htp": 75}, "off": False},
    "needs": {"a": {"result": "success"}, "b-c": {"result": "failure", "outputs": {"n": "12"}}},
    "hashFiles": lambda *globs: "+".join(globs),
}


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("'it''s'", "it's"),
        ("format('{0} {1} {2} {3}{4}', 0xff, -2.5e-2, 1e3, null, true)", "255 -0.025 1000 true"),
        ("MATRIX.Soc == 'sm8650'", True),
        ("matrix['chip'].htp >= '75'", True),
        ("matrix.nothing.at.all", None),
        ("null == 0 && '' == false && '1' == true && 'true' != true", True),
        ("'x' < 1 || 'x' >= 1", False),
        ("'10' < '9'", True),
        ("matrix.off && 'a' || 'b'", "b"),
        ("!'false' || !fromJSON('[]')", False),
        ("true || false && false", True),
        ("1 < 2 == true", True),
        ("true || fromJSON('')", True),
        ("fromJSON('[]') == fromJSON('[]')", False),
        ("needs.*.result", ["success", "failure"]),
        ("needs.*.outputs.*", ["12"]),
        ("contains(needs.*.result, 'FAILURE') && !contains(needs.*.result, 'fail')", True),
        ("startsWith(matrix.soc, 'sm') && endsWith(matrix.soc, 50) && contains(123, 2)", True),
        ("format('{{{0}}}', fromJSON('[1]'))", "{Array}"),
        ("join(fromJSON('[1.0, null, \"a\"]'), '; ')", "1; ; a"),
        ("fromJSON('[4, 5]')[fromJSON(needs.b-c.outputs.n) > 9]", 5),
        ("toJSON(matrix.chip)", '{\n  "htp": 75\n}'),
        ("case(matrix.off, 1, matrix.soc == 'SM8650', 2, 3)", 2),
        ("hashfiles('a', matrix.soc)", "a+SM8650"),
    ],
)
def test_a_value_is_the_same_at_once_and_in_stages(source, expected):
    assert json.dumps(Context(KNOWN).value(parse(source))) == json.dumps(expected)
    for first in ("matrix", "needs"):
        rest = spell(Context({first: KNOWN[first]}).reduce(parse(source)))
        later = Context({name: KNOWN[name] for name in KNOWN if name != first})
        assert json.dumps(later.value(parse(rest))) == json.dumps(expected)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("a = 1", "compare with =="),
        ('a == "b"', "single quotes"),
        ("1 + 2", "expected an operator"),
        ("(a", "expected \\), found its end"),
        ("'a", "expected a value"),
        ("", "expected a value"),
        ("startWith('a', 'b')", "did you mean 'startsWith'"),
        ("contains('a')", "takes 2 values"),
        ("format('{1}', 1)", "no value for"),
        ("fromJSON('{')", "not JSON"),
        ("fromJSON('\"\\u0000\"')", "NUL"),
        (f"fromJSON('{'[' * 5000}')", "not JSON"),
        ("(" * 500, "nested too deeply"),
        ("format('{0}{0}{0}{0}', " * 12 + "'x'" + ")" * 12, "too long"),
        ("${{ false }} && true", "always true"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_expression(source, words):
    with pytest.raises(InputError, match=words):
        Context({}).value(parse_condition(source))


@pytest.mark.parametrize("value", ["${{ env.A }}", "'}} {0} ${{", "$"])
def test_a_value_is_never_read_as_an_expression_by_a_later_stage(value):
    first, later = Context({"inputs": {"x": value}}), Context({"env": {"A": "a"}})
    assert later.text(first.fill("${{ inputs.x }}{{ env.A }}")) == value + "{{ env.A }}"
    assert later.text(first.fill("${{ inputs.x }}{${{ env.A }}}")) == value + "{a}"


def test_a_condition_may_be_decided_before_all_is_known():
    sources = ("env.A && false", "env.A || 1", "!(env.A && 0)", "env.A && true", "!env.A")
    found = [truth(Context({}).reduce(parse(source))) for source in sources]
    assert found == [False, True, True, None, None]
