"""A search for anomalies in data: the background model, the test for an excess, and limits."""

from hepqml.search.anomaly_search import AnomalySearch
from hepqml.search.inference import SearchResult

__all__ = ["AnomalySearch", "SearchResult"]
