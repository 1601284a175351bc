"""The main journeys in Chromium. TIDEGAUGE_SCREENSHOTS names a folder for pictures of them."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.render import runs
from tests.servers import program
from tests.web.conftest import CONFIG
from tidegauge.render import charts, html

pytestmark = pytest.mark.servers

QUIET = "--disable-quic --disable-background-networking --disable-component-update --disable-sync"


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=QUIET.split())


@pytest.fixture
def expect():
    from playwright.sync_api import expect

    expect.set_options(timeout=60_000)
    return expect


@pytest.fixture
def page(browser):
    """It fails its test on a script's error, a breach of the security policy or a dialog."""
    context, faults = browser.new_context(permissions=["clipboard-read", "clipboard-write"]), []
    page = context.new_page()
    page.on("pageerror", faults.append)
    page.on("dialog", faults.append)
    page.on("console", lambda m: "status of 4" not in m.text and faults.append(m.text))
    yield page
    context.close()
    assert faults == []


@pytest.fixture
def serve():
    """Starts the real command in the current folder, and gives the link that it prints."""
    started = []

    def serve():
        command = [sys.executable, "-m", "tidegauge", "serve", "--port", "0"]
        quiet = {k: v for k, v in os.environ.items() if not k.endswith("_TOKEN")}
        started.append(subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=quiet))
        return started[-1].stdout.readline().split()[-1]

    yield serve
    for server in started:
        server.terminate()
        assert server.wait(30) == 0
        server.stdout.close()


def look(page, name):
    """Nothing may stick out sideways, on a desk or on a phone."""
    folder = os.environ.get("TIDEGAUGE_SCREENSHOTS")
    for width, scheme in ((360, "dark"), (1280, "light")):
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(color_scheme=scheme)
        assert page.evaluate("document.documentElement.scrollWidth") <= width, name
        if folder:
            page.wait_for_timeout(1500)
            page.screenshot(path=Path(folder, f"{name}-{scheme}.png"), full_page=True)


def tab_to(page, text):
    for _ in range(40):
        page.keyboard.press("Tab")
        if text in page.evaluate("document.activeElement.innerText"):
            return page.keyboard.press("Enter")
    raise AssertionError(f"the keyboard does not reach {text}")


def test_the_morning_by_keyboard_and_a_table_by_mouse(shop, serve, page, expect):
    page.goto(serve())
    assert "token" not in page.url
    look(page, "overview")
    page.keyboard.press("/")
    page.keyboard.type("sales\n")
    expect(page.get_by_role("link", name="Clear")).to_be_visible()
    tab_to(page, "platform = ios")
    expect(page.locator(f'.wide [fill="{charts.ANOMALY}"]')).to_be_visible()
    tab_to(page, "Copy SQL")
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()").startswith("SELECT")
    tab_to(page, "Acknowledge")
    expect(page.locator(".timeline")).to_contain_text("Acknowledged")
    page.get_by_label("Note").fill("The app's release is being rolled back.")
    page.get_by_role("button", name="Mute").click()
    expect(page.locator(".timeline")).to_contain_text("rolled back")
    page.get_by_role("button", name="Real").click()
    expect(page.locator(".timeline")).to_contain_text("Marked as real")
    look(page, "incident")
    for name in ("Incidents", "Review"):
        page.get_by_role("link", name=name, exact=True).click()
        expect(page.get_by_role("main")).to_contain_text("platform = ios")
        look(page, name.lower())

    page.get_by_role("link", name="Overview").click()
    page.get_by_role("link", name="orders", exact=True).click()
    page.get_by_label("Metric").select_option(label="mean of amount")
    plot = page.get_by_role("img", name="History of mean of amount")
    plot.hover()
    expect(page.locator("#vg-tooltip-element")).to_contain_text("Expected range")
    ticks = plot.locator(".role-axis-label").all_text_contents()
    page.keyboard.down("Shift")
    page.mouse.wheel(0, -600)
    page.keyboard.up("Shift")
    expect(plot.locator(".role-axis-label")).not_to_have_text(ticks)
    page.get_by_role("button", name="Run now").click()
    expect(page.get_by_role("progressbar")).to_be_visible()
    expect(page.get_by_role("status")).to_contain_text("The check has finished")
    look(page, "table")
    page.get_by_role("link", name="Compare", exact=True).last.click()
    expect(page.get_by_role("table")).to_contain_text("coupon")
    look(page, "compare")


def test_a_policy_is_backtested_saved_paused_and_deleted(shop, serve, page, expect):
    page.goto(serve().replace("/?", "/policies?"))
    page.get_by_role("link", name="Add a policy").click()
    page.get_by_label("Table").fill("ord*")
    look(page, "policy-new")
    page.get_by_role("button", name="Continue").click()
    page.get_by_label("platform").check()
    page.get_by_label("Sensitivity").select_option("high")
    page.get_by_label("Reminders").fill("24h")
    look(page, "policy-edit")
    page.get_by_role("button", name="Backtest and review").click()
    expect(page.locator(".trial")).to_contain_text("platform = ios")
    look(page, "policy-preview")
    page.get_by_role("button", name="Change").click()
    expect(page.get_by_label("platform")).to_be_checked()
    page.go_back()
    page.get_by_role("button", name="Save").click()
    page.get_by_role("button", name="Pause ord*").click()
    expect(page.get_by_role("button", name="Resume ord*")).to_be_visible()
    assert "include_columns: [platform]" in (shop / "tidegauge.yml").read_text()
    look(page, "policies")
    page.get_by_role("link", name="Delete ord*").click()
    look(page, "policy-delete")
    page.get_by_role("button", name="Delete").click()
    expect(page.get_by_role("link", name="Add a policy")).to_be_visible()
    assert (shop / "tidegauge.yml").read_text() == CONFIG


def test_a_new_schedule_runs_and_a_broken_config_is_told(shop, serve, page, expect):
    def reload_until(text):
        for _ in range(100):
            page.reload()
            if text in page.get_by_role("main").inner_text():
                return
            page.wait_for_timeout(400)
        raise AssertionError(f"the page never said {text}")

    quiet = CONFIG.partition("alerts:")[0]
    (shop / "tidegauge.yml").write_text(quiet)
    page.goto(serve())
    (shop / "tidegauge.yml").write_text(quiet + "schedule: 1h\n")
    reload_until("No new rows")
    page.get_by_role("link", name="Policies").click()
    expect(page.get_by_text("2 scheduled tables")).to_be_visible()
    look(page, "schedules")
    (shop / "tidegauge.yml").write_text(quiet + "schedule: sometimes\n")
    reload_until("its last good version is being run")


def test_signing_in_to_an_empty_store(serve, page, expect):
    home, token = serve().split("?token=")
    page.goto(f"{home}review")
    look(page, "sign-in")
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")
    expect(page.get_by_text("Noisy monitors")).to_be_visible()
    for name in ("Review", "Policies", "Incidents", "Overview"):
        page.get_by_role("link", name=name, exact=True).click()
        look(page, f"empty-{name.lower()}")
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Token")).to_be_visible()


def test_the_report_draws_offline_and_hostile_text_stays_text(page, expect, tmp_path):
    html.write_report(runs.hostile(), "report.html")
    charts.save(charts.series_spec(runs.series(runs.HOSTILE, last=1)), "chart.html")
    page.context.set_offline(True)
    for name in ("chart", "report"):
        page.goto((tmp_path / f"{name}.html").as_uri())
        expect(page.locator(f'[fill="{charts.ANOMALY}"]').first).to_be_visible()
        expect(page.locator("img")).to_have_count(0)
    page.locator(".incident .meta a").click()
    expect(page.locator("details.table[open]")).to_have_count(1)
    look(page, "report")
