"""The page of `--html`, in Chromium."""

import os
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By

MARKUP = "<img src=x onerror=document.title=1>"


@pytest.fixture
def browser(tmp_path):
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    for flag in (*flags.split(), "disable-sync", f"user-data-dir={tmp_path}/profile"):
        options.add_argument(f"--{flag}")
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    driver = shutil.which("chromedriver")
    assert driver, "install the packages in tests/packages.txt"
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chromium:
        yield chromium


def test_the_page(farm, browser):
    farm.add_one_of_each()
    (farm.root / "etc" / MARKUP).touch()
    farm.add("marked", f"echo '</pre>{MARKUP}'; cat '/etc/{MARKUP}'", title=f'"></script>{MARKUP}')
    farm.sweep("--html", farm.folder / "page.html")
    browser.get((farm.folder / "page.html").as_uri())

    def find(selector):
        return browser.find_elements(By.CSS_SELECTOR, selector)

    def shown():
        return [name.text[:10] for name in find(".recipe:not([hidden]) > summary > b")]

    everything = ["both", "clean", "declarable", "failing", '"></script']
    assert shown() == everything
    assert find("#share")[0].text == "40.0%"
    widths = [bar.size["width"] for bar in find(".cards rect")]
    assert [round(5 * width / sum(widths)) for width in widths] == [1, 3, 1]
    assert [name.text for name in find(".debts code")] == ["zlib-dev", f"/etc/{MARKUP}", "/etc/stray"]

    for control, left in [
        ("button[data-state=hermetic]", ["clean"]),
        ("button[data-debt='0']", ["both", "declarable"]),
        ("#irreducible", ["both", '"></script']),
    ]:
        find(control)[0].click()
        assert shown() == left
        assert find("#shown")[0].text == f"{len(left)} of 5 shown"
        find(control)[0].click()
        assert shown() == everything

    find("#search")[0].send_keys("ONERROR")
    assert shown() == ['"></script']
    assert not find(".recipe:not([hidden]) td code")[0].is_displayed()
    for summary in find(".recipe:not([hidden]) summary"):
        summary.click()
    assert find(".recipe:not([hidden]) td code")[0].text == f"/etc/{MARKUP}"
    assert find(".recipe:not([hidden]) pre")[0].text.startswith(f"</pre>{MARKUP}")

    assert not find("img, link, [src], [href]")
    assert browser.title.startswith("cagework sweep")
    assert browser.get_log("browser") == []
