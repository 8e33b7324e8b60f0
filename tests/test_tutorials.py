"""Each tutorial runs as written, and prints what it shows."""

import re

import pytest

from tools.tutorials import PAGES, run_tutorial

NUMBER = re.compile(r"-?\d[\d,]*\.?\d*(?:e-\d+)?")
# Rounding, which differs between processors, can lead a search to another of several near-equal optima.
SEARCH_COMMAND = re.compile("oilcast (tune|hedge) ")
DATA_AGE = re.compile(r"\d+ days (old|ago|before \d{4}-\d\d-\d\d)")


def split_output(text):
    """The words and the numbers. The age of the bundled prices depends on today's date."""
    text = DATA_AGE.sub("", text)
    return NUMBER.sub(" ", text).split(), [float(number.replace(",", "")) for number in NUMBER.findall(text)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_tutorial_prints_what_it_shows(page, tmp_path):
    steps = run_tutorial(page.read_text(), tmp_path)
    assert len(steps) >= 5
    for step, output in steps:
        texts = [output, step["output"]]
        if SEARCH_COMMAND.search(step["commands"]):
            texts = [text.partition("\n")[0] for text in texts]
        (words, numbers), (expected_words, expected_numbers) = map(split_output, texts)
        assert words == expected_words, "run `python -m tools.tutorials`"
        # Fits differ in their last digits between processors.
        assert numbers == pytest.approx(expected_numbers, rel=0.01, abs=0.002), step["commands"]
