"""Anomaly Awareness (Khosa and Sanz, arXiv:2007.14462): networks that doubt what is unfamiliar."""
