"""Edit distance, compiled by Cython. It does not use NumPy, which is slow to import."""

import cython

COMPILED = cython.compiled


def align_sequences(
    reference: list,
    hypothesis: list,
    substitution_cost: cython.int,
    gap_cost: cython.int,
    prefer_deletion: cython.bint,
):
    """Return the minimum-cost edit sequence.

    Args:
        reference: Reference labels.
        hypothesis: Hypothesis labels.
        substitution_cost: Cost of a substitution.
        gap_cost: Cost of a deletion or an insertion.
        prefer_deletion: Choose a deletion over a hit or substitution of equal cost.

    Returns:
        A string of H (hit), S (substitution), D (deletion) and I (insertion).
    """
    height: cython.Py_ssize_t = len(reference) + 1
    width: cython.Py_ssize_t = len(hypothesis) + 1
    buffer = bytearray(16 * width + height * width)
    costs = cython.cast(cython.p_longlong, cython.cast(cython.p_char, buffer))
    hashes: cython.p_longlong = costs + width
    backpointers = cython.cast(cython.p_char, hashes + width)  # The best last edit of each cell.
    i: cython.Py_ssize_t
    j: cython.Py_ssize_t
    for j in range(1, width):
        costs[j] = j * gap_cost
        hashes[j] = hash(hypothesis[j - 1])
        backpointers[j] = ord("I")
    for i in range(1, height):
        previous_cost: cython.longlong = costs[0]  # From row i - 1, which `costs` overwrites.
        reference_hash: cython.longlong = hash(reference[i - 1])
        costs[0] = i * gap_cost
        backpointers[i * width] = ord("D")
        for j in range(1, width):
            is_hit: cython.bint = (
                reference_hash == hashes[j] and reference[i - 1] == hypothesis[j - 1]
            )
            best: cython.longlong = previous_cost if is_hit else previous_cost + substitution_cost
            edit: cython.char = ord("H") if is_hit else ord("S")
            previous_cost = costs[j]
            if previous_cost + gap_cost < best + prefer_deletion:
                best = previous_cost + gap_cost
                edit = ord("D")
            if costs[j - 1] + gap_cost < best:
                best = costs[j - 1] + gap_cost
                edit = ord("I")
            costs[j] = best
            backpointers[i * width + j] = edit
    edits = bytearray()
    i = height - 1
    j = width - 1
    while i or j:
        edit = backpointers[i * width + j]
        edits.append(edit)
        if edit != ord("I"):
            i -= 1
        if edit != ord("D"):
            j -= 1
    return edits[::-1].decode()
