"""Hybrid search: keywords, and the meaning of words from a static embedding model.

analysis     text to terms
vocabulary   a store's distinct terms, and which of them a query term matches
documents    memories as arrays of term IDs
index        a store's documents, with postings
query        a query's terms, weighted for the stores that are searched
passages     how well each candidate's words and passages match
ranking      candidates from the postings, and their order
snippets     the passage that a hit shows
searcher     the cache of indexes, and the entry point
"""
