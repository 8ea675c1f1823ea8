"""Circuits on IBM devices, real or emulated: their cost, their jobs and their error mitigation."""
