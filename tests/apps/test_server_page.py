"""The chat page, in headless Chromium."""

import re
import shlex
import shutil

import pytest
from harness import missing, oracle
from served import PATIENCE, TIED, endless_model, scripted_model, serving, wait_until

playwright = oracle("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=PATIENCE * 1000)

MARKUP = '<img src="x" onerror="document.title = 1"><b>bold</b>'
PIECES = ["<think>", "<i>Hm.</i>", "</think>", MARKUP, "\n```html\n", "<script>x</script>", "\n```"]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    scripted = scripted_model(tmp_path_factory.mktemp("scripted"), PIECES)
    endless = endless_model(tmp_path_factory.mktemp("endless"))
    with serving(
        scripted, endless, "-t", 1, "--alias", "<u>a</u>", "--alias", "endless"
    ) as running:
        yield running


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    """Playwright gives it a session of its own, which a signal to the tests would not reach."""
    command = [*TIED, shutil.which("chromium") or missing("Chromium")]
    launcher = tmp_path_factory.mktemp("browser") / "chromium"
    launcher.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
    launcher.chmod(0o755)
    with (
        playwright.sync_playwright() as driver,
        driver.chromium.launch(executable_path=launcher) as launched,
    ):
        yield launched


@pytest.fixture
def page(browser, server):
    """Fails a test whose page reports an error, or loads anything from elsewhere."""
    page = browser.new_page()
    page.set_default_timeout(PATIENCE * 1000)
    faults = []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda line: "Content Security" in line.text and faults.append(line))
    page.on("request", lambda sent: sent.url.startswith("http://127.0.0.1:") or faults.append(sent))
    page.goto(server.url)
    expect(page.locator("#model option")).to_have_text(["<u>a</u>", "endless"])
    yield page
    page.close()
    assert not faults


def send(page, text):
    page.get_by_label("Message").fill(text)
    page.keyboard.press("Enter")


def test_text_of_the_model_and_of_the_user_stays_text(page):
    send(page, "<h1>Hi</h1>")
    expect(page.locator(".assistant")).to_have_attribute("aria-busy", "false")
    expect(page.locator(".user")).to_have_text("<h1>Hi</h1>")
    expect(page.locator(".thought")).to_have_text("<i>Hm.</i>")
    expect(page.locator(".assistant .text")).to_contain_text(MARKUP)
    expect(page.locator(".assistant pre")).to_have_text("<script>x</script>")
    expect(page.locator(".stats")).to_contain_text(f"{len(PIECES) + 1} tokens")
    assert page.locator("#log :is(img, b, i, h1, script)").count() == 0

    with page.expect_request("**/completions") as sent:
        send(page, "More")
    roles = [message["role"] for message in sent.value.post_data_json["messages"]]
    assert roles == ["user", "assistant", "user"]


def test_an_answer_streams_until_it_is_stopped(page, server):
    page.get_by_label("Model").select_option("endless")
    send(page, "Go")
    expect(page.locator(".stats")).to_have_text(re.compile(r"[\d.]+ tokens/s$"))
    page.get_by_role("button", name="Stop").click()
    expect(page.locator(".stats")).to_contain_text("stopped")
    wait_until(lambda: server.metric("trivet_requests_total", status="499") == 1)

    page.get_by_role("button", name="New chat").click()
    expect(page.locator("#welcome")).to_be_visible()


def test_an_error_is_shown_and_the_question_is_kept(page):
    send(page, "a" * 5000)
    expect(page.get_by_role("alert")).to_contain_text("maximum context length is 4096")
    expect(page.get_by_label("Message")).to_have_value("a" * 5000)


def test_the_page_follows_the_theme_and_fits_a_phone(page):
    def brightness(scheme):
        page.emulate_media(color_scheme=scheme)
        color = page.locator("body").evaluate("body => getComputedStyle(body).backgroundColor")
        return int(re.search(r"\d+", color)[0])

    assert brightness("dark") < 64 and brightness("light") > 192
    page.set_viewport_size({"width": 320, "height": 600})
    send(page, "x" * 200)
    expect(page.locator(".assistant pre")).to_be_visible()
    for part in ["html", "main"]:
        assert page.locator(part).evaluate("part => part.scrollWidth") <= 320


def test_the_page_asks_for_the_key(page, tmp_path):
    with serving(scripted_model(tmp_path, ["Hello."]), "--api-key", "sesame") as guarded:
        page.goto(guarded.url)
        expect(page.get_by_role("alert")).to_have_text("This server needs an API key.")
        page.get_by_label("API key").fill("sesame")
        send(page, "Hi")
        expect(page.locator(".assistant .text")).to_have_text("Hello.")
