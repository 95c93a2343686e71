"""Every link, path, name and option that the manual mentions exists. This needs no build."""

import fnmatch
import functools
import re

import pytest
from harness import ROOT
from manual import PAGES, blocks, name_of, prose

FOLDERS = [
    ".ci",
    "apps",
    "bench",
    "cmake",
    "examples",
    "include",
    "python",
    "scripts",
    "src",
    "tests",
]
SOURCE = re.compile(rf"({'|'.join(map(re.escape, FOLDERS))})/\S*|[\w*/]+\.(c|h|py|sh)")

# Words that are nowhere in the code: the reader's own, examples, and what Trivet does not read.
FOREIGN = {
    *("app.c", "ask.c", "LLAMA_CPP", "IK_LLAMA_CPP", "params_w", "input0_state", "prefill_128"),
    *("https_proxy", "no_repeat_ngram_size", "value_info", "tridiagonal_solve"),
    *("async_start", "async_done", "collective_reduce", "ragged_dot"),
}

each_page = pytest.mark.parametrize("page", PAGES, ids=name_of)


@functools.cache
def sources():
    found = [*ROOT.iterdir(), *(path for folder in FOLDERS for path in (ROOT / folder).rglob("*"))]
    return [path for path in found if path.suffix != ".md" and "__pycache__" not in path.parts]


@functools.cache
def code():
    files = [path for path in sources() if path.is_file() and "tests/manual/" not in name_of(path)]
    return "\n".join(path.read_text(encoding="utf-8", errors="ignore") for path in files)


@functools.cache
def known_names():
    """With the metrics' short names, and the programs that the build names after their files."""
    names = set(re.findall(r"\w+", code()))
    names |= {name.removeprefix("trivet_") for name in names}
    for path in map(name_of, sources()):
        folder, *rest = path.removesuffix(".c").split("/")
        names.add("_".join(rest if folder == "tests" else [folder.removesuffix("s"), *rest]))
    return names | FOREIGN


def quoted(page):
    """The spans of code in a page's prose, and its commands."""
    return re.findall(r"`([^`]+)`", prose(page)) + [block.text for block in blocks("sh", [page])]


def own_code(page):
    """A guide may speak of the files and names that it adds."""
    return "".join(block.text for block in blocks("c", [page]))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links(page):
    return re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))


@each_page
def test_links_lead_to_files_and_headings(page):
    for path, anchor in links(page):
        target = page.parent / (path or page.name)
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_readmes_list_every_page_and_example():
    readmes = [page for page in PAGES if page.name == "README.md"]
    listed = {page.parent / path for page in readmes for path, _ in links(page)}
    assert {*PAGES[1:], *ROOT.glob("examples/*.c")} - listed == set()


@each_page
def test_paths_exist(page):
    """A path may leave out its first folders, and a word in capitals stands for any."""
    paths = [f"/{name_of(path)}" for path in sources()]
    words = {word for text in quoted(page) for word in text.split() if SOURCE.fullmatch(word)}
    words -= {*FOREIGN, *own_code(page).split()}
    patterns = {
        word: "*/"
        + re.sub(r"\b[A-Z]{3,}(?![a-zA-Z])|(?<=_)[A-Z]{3,}|\.\.\.", "*", word.rstrip("/"))
        for word in words
    }
    assert not [word for word, pattern in patterns.items() if not fnmatch.filter(paths, pattern)]


@each_page
def test_names_exist(page):
    """Whatever has an underscore. A star, or capitals beside small letters, stand for any word."""
    known = known_names() | set(re.findall(r"\w+", own_code(page)))
    words = {
        word
        for text in quoted(page)
        for word in re.findall(r"[\w*]*_[\w*]*(?![\w*]|\.\w+\b(?<!\.h))", text)
    }
    unknown = []
    for word in words - known:
        pattern = word if word.isupper() else re.sub(r"[A-Z]{3,}|^(?=_)", "*", word)
        if not fnmatch.filter(known, pattern):
            unknown.append(word)
    assert not unknown


@each_page
def test_options_exist(page):
    """The command's are rows of its tables. Scripts and benchmarks spell theirs out."""
    known = {
        *re.findall(r"--([a-z][a-z-]+)", code()),
        *re.findall(r"\{(?:0|'\w'), \"([a-z-]+)\"", code()),
    }
    spans = re.findall(r"`([^`]+)`", prose(page))
    commands = [
        line
        for block in blocks("sh", [page])
        for line in block.text.replace("\\\n", "").splitlines()
    ]
    text = " ".join(spans + [line for line in commands if re.search(r"\b(bench|scripts)/", line)])
    assert set(re.findall(r"(?<![\w-])--([a-z][a-z-]+)", text)) - known - FOREIGN == set()
