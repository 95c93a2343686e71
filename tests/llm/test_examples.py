"""The language-model examples do what they say."""

from harness import hub_model, run


def continued(digits):
    while len(digits) < 12:
        digits.append((digits[-1] + digits[-2]) % 10)
    return "".join(map(str, digits))


def test_a_graph_of_ones_own_decodes_and_rolls_back():
    lines = run("example_own_language_model").stdout.split()
    assert lines == [continued([1, 1]), continued([1, 1, 2, 3, 7])]


def test_the_generate_example_answers_a_question():
    model = hub_model("HuggingFaceTB/SmolLM2-135M-Instruct")
    assert "Paris" in run("example_generate", model, "What is the capital of France?").stdout
