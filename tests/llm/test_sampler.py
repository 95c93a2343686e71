"""The sampler's distribution against the logits processors of transformers."""

import numpy as np
import pytest
from harness import oracle, run

torch = oracle("torch")
transformers = oracle("transformers")
stats = oracle("scipy.stats")

DRAWS = 100_000


def expected_probabilities(logits, history, repetition, temperature, top_k, top_p, min_p):
    """In the order in which `generate` applies them."""
    processors = transformers.LogitsProcessorList(
        [
            transformers.RepetitionPenaltyLogitsProcessor(repetition),
            transformers.TemperatureLogitsWarper(temperature),
            transformers.TopKLogitsWarper(top_k or len(logits)),
            transformers.TopPLogitsWarper(top_p),
            transformers.MinPLogitsWarper(min_p),
        ]
    )
    scores = processors(torch.tensor(history).long()[None], torch.tensor(logits).double()[None])
    return scores.softmax(-1)[0].numpy()


@pytest.mark.parametrize(
    "settings",
    [
        (1.0, 1.0, 0, 1.0, 0.0),
        (1.0, 0.6, 0, 0.9, 0.0),
        (1.0, 2.0, 0, 0.3, 0.0),
        (1.0, 1.3, 40, 1.0, 0.0),
        (1.0, 3.0, 500, 1.0, 0.0),
        (1.0, 0.8, 0, 1.0, 0.05),
        (1.0, 1.5, 20, 0.7, 0.0),
        (1.0, 1.5, 0, 0.5, 0.1),
        (1.3, 0.7, 50, 0.95, 0.01),
        (0.8, 4.0, 700, 0.99, 0.0),
    ],
)
def test_draws_follow_the_distribution_of_transformers(tmp_path, settings):
    random = np.random.default_rng(0)
    logits = random.normal(-1, 2, 1000).astype(np.float32)
    history = np.concatenate([np.argsort(-logits)[:6], random.integers(0, 1000, 400)])
    np.save(tmp_path / "logits.npy", logits)
    np.save(tmp_path / "history.npy", history.astype(np.int32))

    files = tmp_path / "logits.npy", tmp_path / "history.npy"
    counts = np.array(run("tests/llm_sampler_driver", *files, DRAWS, *settings).stdout.split(), int)
    expected = expected_probabilities(logits, history, *settings) * DRAWS

    assert not counts[expected == 0].any()
    assert counts[expected > 20].all()

    # Rare tokens are counted together, as the chi-squared test needs.
    bins = np.where(expected >= 10, np.arange(len(logits)), expected.argmin())
    found, wanted = np.bincount(bins, counts), np.bincount(bins, expected)
    assert stats.chisquare(found[wanted > 0], wanted[wanted > 0]).pvalue > 1e-3
