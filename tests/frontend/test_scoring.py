import csv
import io
from pathlib import Path

import pandas as pd
import pytest

import valuekm as vk
from tests.targeting.trials import COST, offered, offers
from valuekm.cli import main

FORMULA = "=1+1"
TRAIN = "train users.csv --value spend --arm arm --control none --features kind,age --model tree"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    users, cost = offers(900).replace("mail", FORMULA), {FORMULA: 0.5, "call": 2}
    fit = offered(users, treated=None, cost=cost, model="tree")
    return str(fit.save(tmp_path_factory.mktemp("models") / "model"))


@pytest.fixture(autouse=True)
def _new_rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("new.csv").write_text(
        "id,kind,age,@note,count\n007,reads,30,@SUM(A1),1\n008,talks,40,-5,\n009,neither,50,ok,3\n"
    )


def test_a_model_from_the_command_line_is_the_one_from_python(capsys):
    offers(600).to_csv("users.csv", index=False)
    assert main(f"{TRAIN} --treated mail,call --cost mail=0.5,call=2 -o m".split()) == 0
    said = capsys.readouterr()
    assert (said.out, said.err[:7]) == ("m\n", "Target:")
    own = offered("users.csv", cost=COST, model="tree")
    assert vk.load("m").predict("new.csv").equals(own.predict("new.csv"))


def test_scores_join_the_rows_and_no_text_becomes_a_formula(model, capsys):
    assert main(["score", model, "new.csv", "-o", "out.csv"]) == 0
    said = capsys.readouterr()
    assert said.out == "out.csv\n"
    assert f"Recommended: none 1, {FORMULA} 1, call 1." in said.err
    header, *rows = csv.reader(io.StringIO(Path("out.csv").read_text()))
    assert header[3:] == ["'@note", "count", "recommend", f"uplift_{FORMULA}", "uplift_call"]
    assert [row[:6] for row in rows] == [
        ["007", "reads", "30", "'@SUM(A1)", "1", f"'{FORMULA}"],
        ["008", "talks", "40", "-5", "", "call"],
        ["009", "neither", "50", "ok", "3", "none"],
    ]
    assert float(rows[2][6]) == pytest.approx(-1, abs=0.6)
    assert main(["score", model, "new.csv"]) == 0
    assert capsys.readouterr().out.encode() == Path("out.csv").read_bytes()


def test_parquet_keeps_labels_as_they_are_and_a_budget_holds(model):
    line = ["score", model, "new.csv", "--rows", "kind=reads,talks", "-o", "out.parquet"]
    assert main([*line, "--budget", "1.5"]) == 0
    table = pd.read_parquet("out.parquet")
    assert table[["id", "recommend"]].to_numpy().tolist() == [["007", FORMULA], ["008", "none"]]
    assert main([*line, "--budget", "2", "--price", "1"]) == 0
    assert pd.read_parquet("out.parquet")["recommend"].tolist() == [FORMULA, "call"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("score MODEL days.csv -o out.csv", "give --no-check"),
        ("score MODEL new.csv -o out.xlsx", ".csv or .parquet"),
        ("score MODEL new.csv -o new.csv", "one of the inputs"),
        ("score MODEL new.csv --budgt 5", "--budgt"),
        ("score MODEL new.csv --budget=-5", "--budget must be"),
        ("score new.csv MODEL", "not a valuekm model"),
        ("score MODEL scored.csv", 'column "recommend" already'),
        (TRAIN, "where to save"),
        (f"{TRAIN} --by kind -o m", "--by does not apply"),
    ],
)
def test_a_mistake_writes_nothing(model, capsys, line, message):
    pd.read_csv("new.csv").eval("age = 365 * age").to_csv("days.csv", index=False)
    pd.read_csv("new.csv").assign(recommend=1).to_csv("scored.csv", index=False)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert main([model if word == "MODEL" else word for word in line.split()]) == 2
    assert message in capsys.readouterr().err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
