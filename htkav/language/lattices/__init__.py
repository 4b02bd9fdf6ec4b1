"""Operations on the acyclic word lattices that a decoder writes."""
