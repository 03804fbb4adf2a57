"""Measures the recall of search: `make eval DATA=path [K="1 5"]`.

The data set is one JSON file:

    {"stores": [{"name": "...",
                 "memories": [{"path": "...", "content": "..."}],
                 "queries": [{"query": "...", "relevant": ["a path", "..."], "kind": "optional"}]}]}

Each store is written to a temporary server, and its queries are sent to the search route. Recall@k is the
fraction of a query's relevant paths among its first k hits, averaged over the queries of all stores, and over
those of each `kind`. Search is hybrid if a model is installed in MEMLOFT_MODEL_DIR.
"""

from contextlib import closing
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory
from typing import Annotated, NamedTuple

import msgspec
import typer
from msgspec import Meta, Struct

from benchmarks.drivers.native import write_files
from benchmarks.servers import use_installed_model
from memloft import Client
from memloft.client.hits import Hits
from tests.support.deployment import Deployment


class Memory(Struct):
    path: str
    content: str


class LabeledQuery(Struct):
    query: str
    relevant: Annotated[set[str], Meta(min_length=1)]
    kind: str | None = None


class Store(Struct):
    name: str
    memories: list[Memory]
    queries: Annotated[list[LabeledQuery], Meta(min_length=1)]


class DataSet(Struct):
    stores: Annotated[list[Store], Meta(min_length=1)]


class QueryResult(NamedTuple):
    query: LabeledQuery
    hits: Hits

    def compute_recall(self, cutoff):
        return len(self.query.relevant & {hit.path for hit in self.hits[:cutoff]}) / len(self.query.relevant)


def run_queries(client, stores, limit):
    for store in stores:
        store_id = client.create_store(store.name).id
        write_files(client, store_id, ((memory.path, memory.content) for memory in store.memories))
        for labeled_query in store.queries:
            yield QueryResult(labeled_query, client.search(store_id, labeled_query.query, limit=limit))


def format_recalls(results, cutoffs):
    return [f"recall@{cutoff} {mean(result.compute_recall(cutoff) for result in results):.4f}" for cutoff in cutoffs]


def main(
    data: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="The data set.")],
    cutoffs: Annotated[
        list[int] | None, typer.Argument(min=1, max=1000, metavar="[K]...", help="Default: 1 5.")
    ] = None,
):
    """Print the recall of search on a data set, whose format benchmarks/recall.py describes."""
    cutoffs = cutoffs or [1, 5]
    try:
        stores = msgspec.json.decode(data.read_bytes(), type=DataSet).stores
    except msgspec.DecodeError as error:
        raise typer.BadParameter(f"{data} is not a valid data set: {error}") from error
    with TemporaryDirectory() as directory, closing(Deployment(Path(directory))) as deployment:
        use_installed_model(deployment)
        with Client(deployment.serve().url, deployment.admin_token) as client:
            results = list(run_queries(client, stores, max(cutoffs)))
    modes = " and ".join(sorted({result.hits.mode for result in results}))
    print(f"{data.name}: {len(results):,} queries, mode {modes}", *format_recalls(results, cutoffs), sep="\n")
    for kind in sorted({result.query.kind for result in results if result.query.kind}):
        kind_results = [result for result in results if result.query.kind == kind]
        print(f"{kind}: {len(kind_results):,} queries", *format_recalls(kind_results, cutoffs), sep=", ")


if __name__ == "__main__":
    typer.run(main)
