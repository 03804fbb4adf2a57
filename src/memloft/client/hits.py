"""The result of the client's search methods."""

from memloft.model import Hit, SearchResults


class Hits(list[Hit]):
    """The hits, best first, with the other fields of `SearchResults` as attributes."""

    def __init__(self, results: SearchResults) -> None:
        super().__init__(results.data)
        self.mode = results.mode
        self.corrections = results.corrections
        self.has_more = results.has_more
        self.notice = results.notice
