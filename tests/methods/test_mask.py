"""Lines that tell of one kind of event get one template."""

import random

import numpy as np
import pyarrow as pa
import pytest

import framefold as ff
from framefold.methods.transforms.mask import Mask
from framefold.parts import Rows


def templates(lines, after=()):
    rows = Rows(np.empty((len(lines), 0)), (pa.array(lines, pa.large_string()),))
    (made,) = Mask(column="line", after=after).apply(None, rows).text
    made.validate(full=True)
    return made.to_pylist()


@pytest.mark.parametrize(
    "value",
    [
        *("7", "-1.5e3", "12ms", "0x7f", "blk_-16089", "worker3", "10.0.0.1:8080", "10.0.0.1, 10.0.0.2", "fe80::1"),
        *("aa:bb:1c:dd:ee:ff", "123e4567-e89b-12d3-a456-426614174000", "josé@example.org", "https://example.org/a?b=c"),
        *("2026-03-14T09:00:00+01:00", "Mar  4 09:00:00", "Sat, 14 Mar 2026", "14/Mar/2026:09:00:00 +0000", "9:05 PM"),
    ],
)
def test_what_varies_becomes_one_mark(value):
    lines = [value, f"took {value} in all", f"x={value}", f'said "{value}"', f"见 {value}"]
    assert templates(lines) == ["<*>", "took <*> in all", "x=<*>", 'said "<*>"', "见 <*>"]


@pytest.mark.parametrize(
    ("line", "template"),
    [
        ('"GET /users/42/cart?page=next HTTP/1.1" 404 512', '"GET /users/<*>/cart?<*> HTTP/<*>" 404 <*>'),
        (
            "exit 137 after 137 tries, status_code=503 error: E101",
            "exit 137 after <*> tries, status_code=503 error: E101",
        ),
        ("ERROR s42 code 123456", "ERROR <*> code <*>"),
        ("at Cart.add(Cart.java:88).", "at Cart.add(Cart.java:<*>)."),
        ("[   5.2] up  7 \n", "[<*>] up <*>"),
        ("RSA SHA256:nThbg6kXUp/JWGl7E1IGOCspRomTxdCARLviKw/eY", "RSA <*>"),
        ("key aBc/dEfGh1jKlMnOpQ/rStU= of /srv/Shop/v2/Orders/Recent", "key <*> of /srv/Shop/<*>/Orders/Recent"),
        ("summary 5 done 5.", "summary <*> done <*>."),
        ("用户123登录", "用户<*>登录"),
        ("", ""),
        (None, None),
    ],
)
def test_what_happened_stays(line, template):
    assert templates([line]) == [template]


def test_a_phrase_marks_what_has_no_digit():
    lines = ["for user zoë from", 'name="Ann Lee" surname=Lee', "GET /blog/on-cats/likes", "for user ", 'name="cut']
    assert templates(lines, ["for user ", "name=", "/blog/"]) == [
        *("for user <*> from", "name=<*> surname=Lee", "GET /blog/<*>/likes", "for user", "name=<*>")
    ]


def test_a_template_depends_on_its_line_alone():
    draw = random.Random(0)
    parts = [*'1a:/@?" =.é猫<', "Mar", "code", "<*>", "AM", "://", "aBcDeFgHiJ"]
    lines = ["".join(draw.choices(parts, k=draw.randrange(9))) for _ in range(300)] + ["1;" * 100_000]
    assert templates(lines, ["a=", "/"]) == [templates([line], ["a=", "/"])[0] for line in lines]


def test_tokens_can_mask_the_dates_and_addresses_of_whole_lines():
    def lines(day):
        return [f"2026-03-{day} 09:00:{n:02} {('Login', 'Logout')[n % 2]} from 10.0.{day}.{n}" for n in range(40)]

    labels = ["in", "out"] * 20
    recipe = {
        "input": {"label": "label"},
        "frames": {"kind": "tokens", "column": "line", "mask": True},
        "window": "row",
    }
    model = ff.fit(recipe, {"line": lines(14), "label": labels})
    assert model.replay({"line": lines(15)}).read_all()["label"].to_pylist() == labels


def test_lists_are_refused():
    recipe = {"transforms": [{"kind": "mask", "column": "line"}], "frames": {"kind": "tokens", "column": "line"}}
    with pytest.raises(ff.DataError, match="one line in each row"):
        ff.fit(recipe, {"line": [["a", "b"], ["c"]]})
