"""A hypothesis strategy for valid bytes with something done to them."""

from hypothesis import strategies as st


def damaged(data):
    """Overwrite, insert, delete or cut at a few places."""
    places = st.sampled_from(range(len(data)))
    overwrite = st.tuples(places, st.just(1), st.binary(min_size=1, max_size=1))
    splice = st.tuples(places, st.sampled_from([0, 1, 4, len(data)]), st.binary(max_size=4))

    def apply(edits):
        result = bytearray(data)
        for at, removed, inserted in edits:
            result[at : at + removed] = inserted
        return bytes(result)

    return st.lists(overwrite | splice, min_size=1, max_size=3).map(apply)
