from pathlib import Path

import pytest


def test_the_report_comes_from_the_store_alone(shop, cli):
    (shop / "tidegauge.yml").unlink()
    assert cli("report").code == 0
    page = Path("tidegauge-report.html").read_text(encoding="utf-8")
    assert "platform = ios" in page
    assert '"odd":[0,' in page


def test_elementarys_flags_work(shop, cli, monkeypatch, tmp_path_factory):
    monkeypatch.chdir(tmp_path_factory.mktemp("elsewhere"))
    flags = f"--project-dir {shop} --file-path out/r.html --open-browser false -d 7 -el 10 -p ."
    assert cli("report", *flags.split(), "--project-name", "Shop", "--table", "rev*").code == 0
    page = Path("out/r.html").read_text(encoding="utf-8")
    assert "<title>Shop, 18 Jun 2025: The table passed" in page


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--store", "nowhere"], "There is no store"),
        (["--table", "ordrs"], 'Did you mean "orders"?'),
        (["--env", "prod"], 'no environment "prod"'),
        (["."], "folder"),
    ],
)
def test_a_mistake_is_named(shop, cli, flags, message):
    result = cli("report", *flags)
    assert result.code == 2
    assert message in result.err
