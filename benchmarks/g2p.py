"""The phone error rate of the grapheme-to-phoneme model on a held-out tenth of CMUdict.

Usage: python benchmarks/g2p.py CMUDICT

Stress is removed. A prediction is compared with the nearest of its word's pronunciations.
"""

import random
import sys
import time
from pathlib import Path

from htkav.corpus.dictionaries import read_pronunciations
from htkav.language.g2p import G2pModel
from htkav.language.letter_alignment import MAX_PHONES_PER_LETTER
from htkav.scoring.alignment import compute_edits, count_edits


def main() -> None:
    """Print the figures in docs/transcripts.md."""
    dictionary = {
        word: [tuple(phone.rstrip("012") for phone in entry.phones) for entry in entries]
        for word, entries in read_pronunciations(Path(sys.argv[1])).items()
    }
    test_words = set(random.Random(0).sample(sorted(dictionary), len(dictionary) // 10))
    entries = [
        (word, phones)
        for word, variants in dictionary.items()
        for phones in variants
        if word not in test_words and len(phones) <= MAX_PHONES_PER_LETTER * len(word)
    ]
    start_time = time.process_time()
    model = G2pModel(entries)
    print(f"Training: {time.process_time() - start_time:.0f} CPU seconds")
    start_time = time.process_time()
    predictions = model.predict_phones(test_words)
    print(f"{len(test_words)} words: {time.process_time() - start_time:.0f} CPU seconds")
    edits = [
        min(
            (compute_edits(list(p), list(predictions.get(word, ()))) for p in dictionary[word]),
            key=lambda edits: len(edits) - edits.count("H"),
        )
        for word in test_words
    ]
    counts = count_edits(edits)
    word_error_rate = 100 * (1 - counts.right_sentences / counts.sentences)
    print(f"Phone error {counts.to_percent(counts.errors):.1f}%, word error {word_error_rate:.1f}%")


if __name__ == "__main__":
    main()
