"""Circuits on IBM devices, real or fake: transpile, estimate, submit, resume, emulate, mitigate."""
